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
  io/detail/folder_lock.cpp
  io/detail/input_file.cpp
  io/detail/text.cpp)
kindling_sources(kindling json
  io/checkpoint_file.cpp
  io/safetensors.cpp
  io/detail/safetensors_header.cpp)
if(TARGET CURL::libcurl)
  kindling_sources(kindling json io/detail/http.cpp)
  target_link_libraries(kindling PRIVATE CURL::libcurl)
  kindling_feature(mlflow)
else()
  kindling_sources(kindling json io/detail/http_absent.cpp)
endif()
if(TARGET CURL::libcurl AND TARGET OpenSSL::Crypto)
  kindling_sources(kindling json io/detail/download.cpp)
  target_link_libraries(kindling PRIVATE OpenSSL::Crypto)
  kindling_feature(download)
else()
  kindling_sources(kindling json io/detail/download_absent.cpp)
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

add_subdirectory(data)

kindling_sources(kindling steps
  optim/adagrad.cpp
  optim/adam.cpp
  optim/bundled_optimizer.cpp
  optim/clipping.cpp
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

add_subdirectory(kernels)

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

kindling_sources(kindling steps
  replay/detail/gpu_backend.cpp
  replay/detail/recording.cpp
  replay/detail/static_batch.cpp
  replay/detail/watched.cpp)
kindling_sources(kindling nn
  replay/detail/fixed.cpp)
kindling_sources(kindling dispatcher
  replay/detail/cpu_backend.cpp
  replay/detail/memory_plan.cpp
  replay/detail/op_trace.cpp
  replay/detail/program.cpp
  replay/detail/tape.cpp)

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
if(TARGET kindling_cuda_object)
  target_sources(kindling PRIVATE fused/cuda/detail/launcher_cuda.cpp)
  kindling_feature(fused-cuda)
else()
  kindling_sources(kindling steps fused/cuda/detail/launcher_absent.cpp)
endif()

kindling_sources(kindling steps
  step/steps.cpp
  step/truncated_step.cpp
  step/detail/choice.cpp
  step/detail/device_fused_runner.cpp
  step/detail/planner.cpp
  step/detail/replay_runner.cpp)
kindling_sources(kindling nn
  step/sync_batch_norm.cpp
  step/detail/first_batch_check.cpp)
