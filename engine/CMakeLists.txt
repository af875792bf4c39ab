# The folders stand in the order of their layers. cmake/targets.cmake describes the units.

kindling_sources(kindling core base/*.cpp base/detail/*.cpp device/*.cpp device/detail/op_watcher.cpp)
kindling_sources(kindling nn
  base/model.cpp base/detail/frozen_source.cpp device/detail/interception.cpp device/detail/stall_rules.cpp device/detail/weight_casts.cpp)
kindling_sources(kindling json base/state_dict.cpp)
# The CPU package ships CUDA headers too, so only this target tells.
if(TARGET torch_cuda)
  target_sources(kindling PRIVATE device/detail/backend_cuda.cpp)
  target_link_libraries(kindling PRIVATE CUDA::cudart CUDA::nvtx3)
  kindling_feature(cuda)
else()
  kindling_sources(kindling core device/detail/backend_none.cpp)
endif()

kindling_sources(kindling readers io/detail/*.cpp)
kindling_sources(kindling json io/*.cpp io/detail/safetensors_header.cpp)
kindling_optional(fast-checksums readers NEEDS libdeflate::deflate SOURCES io/detail/crc32.cpp ABSENT io/detail/crc32_absent.cpp)
kindling_optional(mlflow json NEEDS CURL::libcurl SOURCES io/detail/http.cpp ABSENT io/detail/http_absent.cpp)
kindling_optional(download json NEEDS CURL::libcurl OpenSSL::Crypto
  SOURCES io/detail/download.cpp ABSENT io/detail/download_absent.cpp)

kindling_sources(kindling core distributed/*.cpp
  distributed/detail/interlude.cpp distributed/detail/launch_variables.cpp distributed/detail/start_copy.cpp)
get_target_property(c10d_features torch_cpu INTERFACE_COMPILE_DEFINITIONS)
if("USE_C10D_GLOO" IN_LIST c10d_features)
  kindling_sources(kindling c10d
    distributed/detail/board.cpp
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

add_subdirectory(kernels)

kindling_sources(kindling steps optim/*.cpp optim/detail/*.cpp)
kindling_sources(kindling nn optim/lbfgs.cpp optim/stock_optimizer.cpp)

kindling_sources(kindling core metric/*.cpp *.cpp detail/*.cpp)
kindling_sources(kindling nn detail/step_writes.cpp)

kindling_sources(kindling steps update/*.cpp update/detail/*.cpp)

kindling_sources(kindling dispatcher replay/detail/*.cpp)
kindling_sources(kindling steps
  replay/detail/gpu_backend.cpp replay/detail/recording.cpp replay/detail/static_batch.cpp replay/detail/watched.cpp)
kindling_sources(kindling nn replay/detail/fixed.cpp)
kindling_optional(kernels dispatcher NEEDS hwy::hwy
  SOURCES replay/detail/elementwise.cpp ABSENT replay/detail/elementwise_absent.cpp)

kindling_sources(kindling steps fused/*.cpp fused/detail/*.cpp fused/cuda/detail/*_step.cpp
  fused/cuda/detail/dense_plan.cpp fused/cuda/detail/device_field.cpp)
kindling_sources(kindling nn fused/detail/recognize.cpp)
kindling_optional(fused steps NEEDS hwy::hwy SOURCES fused/cpu/detail/*.cpp ABSENT fused/cpu/detail/absent.cpp)
if(TARGET kindling_cuda_object)
  target_sources(kindling PRIVATE fused/cuda/detail/launcher_cuda.cpp)
  kindling_feature(fused-cuda)
else()
  kindling_sources(kindling steps fused/cuda/detail/launcher_absent.cpp)
endif()

kindling_sources(kindling steps step/*.cpp step/detail/*.cpp)
kindling_sources(kindling nn step/sync_batch_norm.cpp step/detail/compiled_step.cpp step/detail/device_fused_runner.cpp)
