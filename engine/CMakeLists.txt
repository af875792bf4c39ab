kindling_sources(kindling engine
  batch.cpp engine.cpp engine_loop.cpp engine_state.cpp error.cpp events.cpp fields.cpp log.cpp loss.cpp metric.cpp
  metric_state.cpp monitor.cpp named_tensors.cpp observer.cpp steps.cpp value.cpp
  detail/handler_table.cpp detail/metric_set.cpp detail/names.cpp detail/observers.cpp
  detail/read_queue.cpp detail/tracked.cpp
  detail/sync_observer.cpp detail/worker.cpp)

kindling_sources(kindling data
  data/dataset.cpp data/fashion_mnist.cpp data/detail/feeder.cpp data/idx.cpp data/loader.cpp data/npy.cpp data/random.cpp
  data/source.cpp data/synthetic.cpp)

kindling_sources(kindling device
  device/captured_step.cpp device/device.cpp device/generators.cpp device/host.cpp device/detail/op_trace.cpp
  device/detail/op_watcher.cpp device/precision.cpp device/readback.cpp device/detail/stall_rules.cpp device/detail/static_batch.cpp
  device/sync_guard.cpp)

# The CPU package ships CUDA headers too, so only this target tells.
if(TARGET torch_cuda)
  target_sources(kindling PRIVATE device/detail/backend_cuda.cpp)
  target_link_libraries(kindling PRIVATE CUDA::cudart CUDA::nvtx3)
  kindling_feature(cuda)
else()
  kindling_sources(kindling device device/detail/backend_none.cpp)
endif()

kindling_sources(kindling optim
  optim/clipping.cpp optim/curves.cpp optim/fused_optimizer.cpp optim/loss_scaler.cpp optim/optimizer.cpp
  optim/optimizers.cpp optim/schedule.cpp optim/detail/sparse.cpp optim/update.cpp)

# These need all of nlohmann_json.
kindling_sources(kindling io
  io/detail/append_file.cpp io/detail/atomic_file.cpp io/checkpoint_file.cpp io/detail/checksum.cpp io/detail/csv_text.cpp io/detail/folder_lock.cpp
  io/detail/input_file.cpp io/safetensors.cpp io/detail/safetensors_header.cpp io/detail/text.cpp state_dict.cpp)

# These need torch::nn or torch::optim, the slowest headers by far, and share a unit with the models.
kindling_sources(kindling nn model.cpp fused/detail/recognize.cpp optim/stock_optimizer.cpp)

if(TARGET hwy::hwy)
  kindling_sources(kindling fused fused/dense_step.cpp fused/detail/dense_tile.cpp fused/detail/host_access.cpp)
  # Each includes itself once per instruction set: on x86 AVX-512, AVX2 and the baseline, and on Arm NEON.
  set(kernels fused/detail/simd_arrays.cpp fused/detail/simd_functions.cpp fused/detail/simd_matrix.cpp)
  target_sources(kindling PRIVATE ${kernels})
  set_source_files_properties(${kernels} TARGET_DIRECTORY kindling PROPERTIES
    # Their vectors must stay in registers, or a debug or sanitized build is many times slower.
    COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU,Clang>:-O2>;$<$<CXX_COMPILER_ID:GNU>:-fno-sanitize-address-use-after-scope>"
    COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR))")
  target_link_libraries(kindling PRIVATE hwy::hwy)
  kindling_feature(fused)
else()
  kindling_sources(kindling optim fused/detail/absent.cpp)
endif()

if(TARGET CURL::libcurl AND TARGET OpenSSL::Crypto)
  kindling_sources(kindling io io/detail/download.cpp)
  target_link_libraries(kindling PRIVATE CURL::libcurl OpenSSL::Crypto)
  kindling_feature(download)
else()
  kindling_sources(kindling io io/detail/download_absent.cpp)
endif()

kindling_sources(kindling arrays_and_images
  data/detail/array_file.cpp data/augment.cpp data/image_folder.cpp data/detail/image_list.cpp data/images.cpp data/detail/mapped.cpp
  io/detail/cache_folder.cpp io/detail/exif.cpp io/detail/image_file.cpp)
# The decoders stay out of the units, which their libraries' macros would spill into.
if(TARGET JPEG::JPEG)
  target_sources(kindling PRIVATE io/detail/jpeg.cpp)
  target_link_libraries(kindling PRIVATE JPEG::JPEG)
  kindling_feature(jpeg)
else()
  kindling_sources(kindling arrays_and_images io/detail/jpeg_absent.cpp)
endif()
if(TARGET PNG::PNG)
  target_sources(kindling PRIVATE io/detail/png.cpp)
  target_link_libraries(kindling PRIVATE PNG::PNG)
  kindling_feature(png)
else()
  kindling_sources(kindling arrays_and_images io/detail/png_absent.cpp)
endif()

kindling_sources(kindling tables
  data/detail/csv/cells.cpp data/detail/csv/choose_columns.cpp data/detail/csv/fit_table.cpp data/detail/csv/parse_table.cpp data/detail/csv/reader.cpp
  data/detail/csv/row_store.cpp data/detail/csv/row_writer.cpp data/detail/csv/rows.cpp data/scaler.cpp data/splits.cpp data/table.cpp
  data/table_encoding.cpp data/table_encoding_json.cpp data/detail/csv/read_ahead.cpp data/detail/csv/dictionary.cpp
  data/detail/csv/lost_labels.cpp data/detail/csv/rounding_noise.cpp)

kindling_sources(kindling distributed
  distributed/detail/gradient_sum.cpp distributed/launch.cpp distributed/detail/launch_variables.cpp distributed/process_group.cpp
  detail/rank_state.cpp)
get_target_property(c10d_features torch_cpu INTERFACE_COMPILE_DEFINITIONS)
if("USE_C10D_GLOO" IN_LIST c10d_features)
  kindling_sources(kindling c10d distributed/detail/c10d_group.cpp distributed/detail/gloo.cpp distributed/detail/meeting.cpp)
  kindling_feature(gloo)
  find_path(GLOO_INCLUDE_DIR gloo/context.h PATHS ${TORCH_INCLUDE_DIRS} NO_DEFAULT_PATH)
  if(NOT GLOO_INCLUDE_DIR)
    target_include_directories(kindling SYSTEM PRIVATE distributed/detail/gloo_declarations)
  endif()
  if(TARGET torch_cuda)
    get_target_property(c10d_features torch_cuda INTERFACE_COMPILE_DEFINITIONS)
    # A wheel keeps it in a package of its own.
    find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${TORCH_INCLUDE_DIRS} ${TORCH_INSTALL_PREFIX}/../nvidia/nccl/include)
  endif()
  # conda-forge's 2.10 leaves its top folder out of TORCH_INCLUDE_DIRS.
  find_file(nccl_backend NAMES ProcessGroupNCCL.hpp PATHS ${TORCH_INCLUDE_DIRS} ${TORCH_INSTALL_PREFIX}/include NO_DEFAULT_PATH NO_CACHE
    PATH_SUFFIXES torch/csrc/distributed/c10d torch/csrc/distributed/c10d/nccl2)
  if("USE_C10D_NCCL" IN_LIST c10d_features AND NCCL_INCLUDE_DIR AND nccl_backend)
    if(nccl_backend MATCHES "/nccl2/ProcessGroupNCCL.hpp$")
      target_sources(kindling PRIVATE distributed/detail/nccl2.cpp)
    else()
      target_sources(kindling PRIVATE distributed/detail/nccl.cpp)
    endif()
    target_include_directories(kindling SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
    kindling_feature(nccl)
  else()
    kindling_sources(kindling c10d distributed/detail/nccl_absent.cpp)
  endif()
else()
  kindling_sources(kindling distributed distributed/detail/c10d_absent.cpp)
endif()
