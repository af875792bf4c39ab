kindling_sources(kindling engine
  batch.cpp engine.cpp engine_loop.cpp engine_state.cpp error.cpp events.cpp fields.cpp log.cpp loss.cpp metric.cpp
  metric_state.cpp monitor.cpp named_tensors.cpp observer.cpp steps.cpp value.cpp
  detail/handler_table.cpp detail/metric_set.cpp detail/names.cpp detail/observers.cpp
  detail/read_queue.cpp detail/tracked.cpp
  detail/sync_observer.cpp detail/worker.cpp)

kindling_sources(kindling data
  data/dataset.cpp data/fashion_mnist.cpp data/feeder.cpp data/idx.cpp data/loader.cpp data/npy.cpp data/random.cpp
  data/source.cpp data/synthetic.cpp)

kindling_sources(kindling device
  device/captured_step.cpp device/device.cpp device/generators.cpp device/host.cpp device/op_trace.cpp
  device/op_watcher.cpp device/precision.cpp device/readback.cpp device/stall_rules.cpp device/static_batch.cpp
  device/sync_guard.cpp)

# The CPU package ships CUDA headers too, so only this target tells.
if(TARGET torch_cuda)
  target_sources(kindling PRIVATE device/backend_cuda.cpp)
  target_link_libraries(kindling PRIVATE CUDA::cudart CUDA::nvtx3)
  kindling_feature(cuda)
else()
  kindling_sources(kindling device device/backend_none.cpp)
endif()

kindling_sources(kindling optim
  optim/clipping.cpp optim/curves.cpp optim/fused_optimizer.cpp optim/loss_scaler.cpp optim/optimizer.cpp
  optim/optimizers.cpp optim/schedule.cpp optim/sparse.cpp optim/update.cpp)

# These need all of nlohmann_json.
kindling_sources(kindling io
  io/append_file.cpp io/atomic_file.cpp io/checkpoint_file.cpp io/checksum.cpp io/csv_text.cpp io/folder_lock.cpp
  io/input_file.cpp io/safetensors.cpp io/safetensors_header.cpp io/text.cpp state_dict.cpp)

# These need torch::nn or torch::optim, the slowest headers by far, and share a unit with the models.
kindling_sources(kindling nn model.cpp fused/recognize.cpp optim/stock_optimizer.cpp)

if(TARGET hwy::hwy)
  kindling_sources(kindling fused fused/dense_step.cpp fused/dense_tile.cpp fused/host_access.cpp)
  # Each includes itself once per instruction set: on x86 AVX-512, AVX2 and the baseline, and on Arm NEON.
  set(kernels fused/simd_arrays.cpp fused/simd_functions.cpp fused/simd_matrix.cpp)
  target_sources(kindling PRIVATE ${kernels})
  set_source_files_properties(${kernels} TARGET_DIRECTORY kindling PROPERTIES
    COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR))")
  target_link_libraries(kindling PRIVATE hwy::hwy)
  kindling_feature(fused)
else()
  kindling_sources(kindling optim fused/absent.cpp)
endif()

if(TARGET CURL::libcurl AND TARGET OpenSSL::Crypto)
  kindling_sources(kindling io io/download.cpp)
  target_link_libraries(kindling PRIVATE CURL::libcurl OpenSSL::Crypto)
  kindling_feature(download)
else()
  kindling_sources(kindling io io/download_absent.cpp)
endif()

kindling_sources(kindling arrays_and_images
  data/array_file.cpp data/augment.cpp data/image_folder.cpp data/image_list.cpp data/images.cpp data/mapped.cpp
  io/cache_folder.cpp io/exif.cpp io/image_file.cpp)
# The decoders stay out of the units, which their libraries' macros would spill into.
if(TARGET JPEG::JPEG)
  target_sources(kindling PRIVATE io/jpeg.cpp)
  target_link_libraries(kindling PRIVATE JPEG::JPEG)
  kindling_feature(jpeg)
else()
  kindling_sources(kindling arrays_and_images io/jpeg_absent.cpp)
endif()
if(TARGET PNG::PNG)
  target_sources(kindling PRIVATE io/png.cpp)
  target_link_libraries(kindling PRIVATE PNG::PNG)
  kindling_feature(png)
else()
  kindling_sources(kindling arrays_and_images io/png_absent.cpp)
endif()

kindling_sources(kindling tables
  data/csv/cells.cpp data/csv/choose_columns.cpp data/csv/fit_table.cpp data/csv/parse_table.cpp data/csv/reader.cpp
  data/csv/row_store.cpp data/csv/row_writer.cpp data/csv/rows.cpp data/scaler.cpp data/splits.cpp data/table.cpp
  data/table_encoding.cpp data/table_encoding_json.cpp data/csv/read_ahead.cpp)

kindling_sources(kindling distributed
  distributed/gradient_sum.cpp distributed/launch.cpp distributed/launch_variables.cpp distributed/process_group.cpp
  detail/rank_state.cpp)
get_target_property(c10d_features torch_cpu INTERFACE_COMPILE_DEFINITIONS)
if("USE_C10D_GLOO" IN_LIST c10d_features)
  kindling_sources(kindling c10d distributed/c10d_group.cpp distributed/gloo.cpp distributed/meeting.cpp)
  kindling_feature(gloo)
  find_path(GLOO_INCLUDE_DIR gloo/context.h PATHS ${TORCH_INCLUDE_DIRS} NO_DEFAULT_PATH)
  if(NOT GLOO_INCLUDE_DIR)
    target_include_directories(kindling SYSTEM PRIVATE distributed/gloo_declarations)
  endif()
  if(TARGET torch_cuda)
    get_target_property(c10d_features torch_cuda INTERFACE_COMPILE_DEFINITIONS)
    # A wheel keeps it in a package of its own.
    find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${TORCH_INCLUDE_DIRS} ${TORCH_INSTALL_PREFIX}/../nvidia/nccl/include)
  endif()
  if("USE_C10D_NCCL" IN_LIST c10d_features AND NCCL_INCLUDE_DIR)
    target_sources(kindling PRIVATE distributed/nccl.cpp)
    target_include_directories(kindling SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
    kindling_feature(nccl)
  else()
    kindling_sources(kindling c10d distributed/nccl_absent.cpp)
  endif()
else()
  kindling_sources(kindling distributed distributed/c10d_absent.cpp)
endif()
