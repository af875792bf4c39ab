# The folders stand in the order of their layers. cmake/targets.cmake describes the units.

kindling_sources(kindling core
  base/batch.cpp
  base/error.cpp
  base/fields.cpp
  base/loss.cpp
  base/named_tensors.cpp
  base/value.cpp
  base/detail/names.cpp
  base/detail/worker.cpp)
kindling_sources(kindling nn
  base/model.cpp)
kindling_sources(kindling json
  base/state_dict.cpp)

kindling_sources(kindling core
  device/device.cpp
  device/generators.cpp
  device/host.cpp
  device/precision.cpp
  device/readback.cpp
  device/sync_guard.cpp
  device/detail/op_trace.cpp
  device/detail/op_watcher.cpp)
kindling_sources(kindling nn
  device/detail/stall_rules.cpp)
# The CPU package ships CUDA headers too, so only this target tells.
if(TARGET torch_cuda)
  target_sources(kindling PRIVATE device/detail/backend_cuda.cpp)
  target_link_libraries(kindling PRIVATE CUDA::cudart CUDA::nvtx3)
  kindling_feature(cuda)
else()
  kindling_sources(kindling core device/detail/backend_none.cpp)
endif()

kindling_sources(kindling readers
  io/detail/append_file.cpp
  io/detail/atomic_file.cpp
  io/detail/cache_folder.cpp
  io/detail/checksum.cpp
  io/detail/csv_text.cpp
  io/detail/exif.cpp
  io/detail/folder_lock.cpp
  io/detail/image_file.cpp
  io/detail/input_file.cpp
  io/detail/text.cpp)
kindling_sources(kindling json
  io/checkpoint_file.cpp
  io/safetensors.cpp
  io/detail/safetensors_header.cpp)
if(TARGET CURL::libcurl AND TARGET OpenSSL::Crypto)
  kindling_sources(kindling json io/detail/download.cpp)
  target_link_libraries(kindling PRIVATE CURL::libcurl OpenSSL::Crypto)
  kindling_feature(download)
else()
  kindling_sources(kindling json io/detail/download_absent.cpp)
endif()
# The decoders stay out of the units, which their libraries' macros would spill into.
if(TARGET JPEG::JPEG)
  target_sources(kindling PRIVATE io/detail/jpeg.cpp)
  target_link_libraries(kindling PRIVATE JPEG::JPEG)
  kindling_feature(jpeg)
else()
  kindling_sources(kindling readers io/detail/jpeg_absent.cpp)
endif()
if(TARGET PNG::PNG)
  target_sources(kindling PRIVATE io/detail/png.cpp)
  target_link_libraries(kindling PRIVATE PNG::PNG)
  kindling_feature(png)
else()
  kindling_sources(kindling readers io/detail/png_absent.cpp)
endif()

kindling_sources(kindling core
  distributed/launch.cpp
  distributed/process_group.cpp
  distributed/detail/launch_variables.cpp
  distributed/detail/start_copy.cpp)
get_target_property(c10d_features torch_cpu INTERFACE_COMPILE_DEFINITIONS)
if("USE_C10D_GLOO" IN_LIST c10d_features)
  kindling_sources(kindling c10d
    distributed/detail/c10d_group.cpp
    distributed/detail/gloo.cpp
    distributed/detail/meeting.cpp)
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
  kindling_sources(kindling core distributed/detail/c10d_absent.cpp)
endif()

kindling_sources(kindling readers
  data/augment.cpp
  data/dataset.cpp
  data/fashion_mnist.cpp
  data/idx.cpp
  data/image_folder.cpp
  data/images.cpp
  data/loader.cpp
  data/npy.cpp
  data/pass.cpp
  data/random.cpp
  data/scaler.cpp
  data/source.cpp
  data/splits.cpp
  data/synthetic.cpp
  data/detail/array_file.cpp
  data/detail/feeder.cpp
  data/detail/folds.cpp
  data/detail/image_list.cpp
  data/detail/length_groups.cpp
  data/detail/mapped.cpp
  data/detail/pass_orders.cpp
  data/table/table.cpp
  data/table/table_encoding.cpp
  data/table/detail/cell_encoder.cpp
  data/table/detail/cells.cpp
  data/table/detail/choose_columns.cpp
  data/table/detail/encode_table.cpp
  data/table/detail/dates.cpp
  data/table/detail/dictionary.cpp
  data/table/detail/even_tabs.cpp
  data/table/detail/fit_table.cpp
  data/table/detail/further_files.cpp
  data/table/detail/giveaways.cpp
  data/table/detail/labels.cpp
  data/table/detail/layout.cpp
  data/table/detail/parse_table.cpp
  data/table/detail/read_ahead.cpp
  data/table/detail/reader.cpp
  data/table/detail/rich_inputs.cpp
  data/table/detail/rounding_noise.cpp
  data/table/detail/row_store.cpp
  data/table/detail/row_writer.cpp
  data/table/detail/rows.cpp
  data/table/detail/table_reader.cpp
  data/table/detail/time_order.cpp)
if(TARGET Parquet::parquet_shared)
  kindling_sources(kindling parquet
    data/table/detail/parquet_file.cpp
    data/table/detail/parquet_reader.cpp
    data/table/detail/parquet_writer.cpp)
  target_link_libraries(kindling PRIVATE Parquet::parquet_shared)
  kindling_feature(parquet)
else()
  kindling_sources(kindling readers data/table/detail/parquet_absent.cpp)
endif()
kindling_sources(kindling json
  data/table/table_encoding_json.cpp)
if(TARGET utf8proc::utf8proc AND TARGET PCRE2::8BIT)
  kindling_sources(kindling text
    data/detail/text/added_tokens.cpp
    data/detail/text/pattern.cpp
    data/detail/text/pattern_syntax.cpp
    data/detail/text/subwords.cpp
    data/detail/text/tokenizer.cpp
    data/detail/text/tokenizer_file.cpp
    data/detail/text/unicode.cpp)
  target_link_libraries(kindling PRIVATE utf8proc::utf8proc PCRE2::8BIT)
  kindling_feature(text)
else()
  kindling_sources(kindling json data/detail/text/tokenizer_absent.cpp)
endif()

kindling_sources(kindling steps
  optim/adagrad.cpp
  optim/adam.cpp
  optim/clipping.cpp
  optim/fused_optimizer.cpp
  optim/lion.cpp
  optim/loss_scaler.cpp
  optim/muon.cpp
  optim/optimizer.cpp
  optim/radam.cpp
  optim/rms_prop.cpp
  optim/sgd.cpp
  optim/detail/patterns.cpp
  optim/detail/rule_optimizer.cpp
  optim/detail/sparse.cpp)
kindling_sources(kindling nn
  optim/lbfgs.cpp
  optim/stock_optimizer.cpp)

kindling_sources(kindling core
  metric/metric.cpp
  metric/metric_state.cpp
  engine.cpp
  engine_state.cpp
  events.cpp
  log.cpp
  monitor.cpp
  observer.cpp
  detail/attachments.cpp
  detail/handler_table.cpp
  detail/metric_set.cpp
  detail/observers.cpp
  detail/rank_state.cpp
  detail/read_queue.cpp
  detail/run_loop.cpp
  detail/run_loop_state.cpp
  detail/sync_observer.cpp
  detail/tracked.cpp)
kindling_sources(kindling nn
  detail/step_writes.cpp)

kindling_sources(kindling steps
  update/curves.cpp
  update/schedule.cpp
  update/update.cpp
  update/update_replay.cpp
  update/detail/gradient_sum.cpp)

kindling_sources(kindling nn
  fused/detail/recognize.cpp)
kindling_sources(kindling steps
  fused/dense_step.cpp
  fused/detail/trained_parameters.cpp)
if(TARGET hwy::hwy)
  kindling_sources(kindling steps
    fused/cpu/detail/dense_stages.cpp
    fused/cpu/detail/dense_step.cpp
    fused/cpu/detail/dense_tile.cpp
    fused/cpu/detail/host_access.cpp)
  # Each includes itself once per instruction set: on x86 AVX-512, AVX2 and the baseline, and on Arm NEON.
  set(kernels
    fused/cpu/detail/simd_arrays.cpp
    fused/cpu/detail/simd_functions.cpp
    fused/cpu/detail/simd_matrix.cpp
    fused/cpu/detail/simd_norms.cpp)
  target_sources(kindling PRIVATE ${kernels})
  set_source_files_properties(${kernels} TARGET_DIRECTORY kindling PROPERTIES
    SKIP_PRECOMPILE_HEADERS ON
    # Their vectors must stay in registers, or a debug or sanitized build is many times slower.
    COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU,Clang>:-O2>;$<$<CXX_COMPILER_ID:GNU>:-fno-sanitize-address-use-after-scope>"
    COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR))")
  target_link_libraries(kindling PRIVATE hwy::hwy)
  kindling_feature(fused)
else()
  kindling_sources(kindling steps fused/cpu/detail/absent.cpp)
endif()

kindling_sources(kindling steps
  fused/cuda/detail/dense_plan.cpp
  fused/cuda/detail/dense_step.cpp
  fused/cuda/detail/device_field.cpp
  fused/cuda/detail/device_step.cpp
  fused/cuda/detail/recommender_step.cpp)
# Not CUDAToolkit_NVCC_EXECUTABLE: in conda's toolkit that is a link, through which nvcc cannot find its headers.
if(TARGET torch_cuda AND CMAKE_CUDA_COMPILER MATCHES "nvcc$")
  kindling_cuda_source(kindling fused/cuda/detail/launch.cu)
  target_sources(kindling PRIVATE fused/cuda/detail/launcher_cuda.cpp)
  kindling_feature(fused-cuda)
else()
  kindling_sources(kindling steps fused/cuda/detail/launcher_absent.cpp)
endif()

kindling_sources(kindling steps
  step/steps.cpp
  step/truncated_step.cpp
  step/detail/device_fused_runner.cpp
  step/detail/graph_backend.cpp
  step/detail/planner.cpp
  step/detail/recording.cpp
  step/detail/replay_assumptions.cpp
  step/detail/replay_runner.cpp
  step/detail/static_batch.cpp)
kindling_sources(kindling nn
  step/sync_batch_norm.cpp
  step/detail/first_batch_check.cpp
  step/detail/fixed_model.cpp)
kindling_sources(kindling dispatcher
  step/detail/cpu/cpu_backend.cpp
  step/detail/cpu/kernel_watcher.cpp
  step/detail/cpu/memory_plan.cpp
  step/detail/cpu/operator_facts.cpp
  step/detail/cpu/own_rounding.cpp
  step/detail/cpu/program.cpp
  step/detail/cpu/tape.cpp)
if(TARGET hwy::hwy)
  kindling_sources(kindling dispatcher
    step/detail/cpu/own_elementwise.cpp
    step/detail/cpu/own_layer_norm.cpp
    step/detail/cpu/own_products.cpp)
else()
  kindling_sources(kindling dispatcher step/detail/cpu/own_kernels_absent.cpp)
endif()
