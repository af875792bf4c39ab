kindling_sources(kindling dispatcher
  cpu/detail/kernel_watcher.cpp
  cpu/detail/operator_facts.cpp
  cpu/detail/own_rounding.cpp)
if(TARGET hwy::hwy)
  kindling_sources(kindling dispatcher
    cpu/detail/own_elementwise.cpp
    cpu/detail/own_layer_norm.cpp
    cpu/detail/own_products.cpp)
  kindling_sources(kindling steps cpu/detail/norm_block_kernels.cpp)
  # Each includes itself once per instruction set: on x86 AVX-512, AVX2 and the baseline, and on Arm NEON.
  set(kernels
    cpu/detail/simd_arrays.cpp
    cpu/detail/simd_functions.cpp
    cpu/detail/simd_matrix.cpp
    cpu/detail/simd_norms.cpp)
  target_sources(kindling PRIVATE ${kernels})
  set_source_files_properties(${kernels} TARGET_DIRECTORY kindling PROPERTIES
    SKIP_PRECOMPILE_HEADERS ON
    # Their vectors must stay in registers, or a debug or sanitized build is many times slower.
    COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU,Clang>:-O2>;$<$<CXX_COMPILER_ID:GNU>:-fno-sanitize-address-use-after-scope>"
    COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR))")
  target_link_libraries(kindling PRIVATE hwy::hwy)
else()
  kindling_sources(kindling dispatcher
    cpu/detail/norm_block_kernels_absent.cpp
    cpu/detail/own_kernels_absent.cpp)
endif()

# Not CUDAToolkit_NVCC_EXECUTABLE: in conda's toolkit that is a link, through which nvcc cannot find its headers.
if(TARGET torch_cuda AND CMAKE_CUDA_COMPILER MATCHES "nvcc$")
  kindling_cuda_source(kindling cuda/detail/launch.cu)
endif()
