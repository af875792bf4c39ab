if(TARGET hwy::hwy)
  kindling_sources(kindling kernels cpu/detail/*.cpp)
  kindling_sources(kindling nn cpu/detail/derivative.cpp)
  kindling_sources(kindling dispatcher cpu/detail/fusions.cpp cpu/detail/table.cpp)
  # Each includes itself once per instruction set: on x86 AVX-512, AVX2 and the baseline, and on Arm NEON.
  file(GLOB sources CONFIGURE_DEPENDS simd/detail/*.cpp)
  target_sources(kindling PRIVATE ${sources})
  set(targets "HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR")
  set_source_files_properties(${sources} TARGET_DIRECTORY kindling PROPERTIES
    SKIP_PRECOMPILE_HEADERS ON
    # Their vectors must stay in registers, or a debug or sanitized build is many times slower.
    COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU,Clang>:-O2>;$<$<CXX_COMPILER_ID:GNU>:-fno-sanitize-address-use-after-scope>"
    COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(~(${targets}))")
  # These gain from the instructions for bfloat16.
  set_source_files_properties(simd/detail/arrays.cpp simd/detail/matrix.cpp simd/detail/packing.cpp
    TARGET_DIRECTORY kindling PROPERTIES COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(~(HWY_AVX3_ZEN4|${targets}))")
else()
  kindling_sources(kindling dispatcher cpu/detail/entries_absent.cpp cpu/detail/fusions.cpp cpu/detail/table.cpp)
endif()

# Not CUDAToolkit_NVCC_EXECUTABLE: in conda's toolkit that is a link, through which nvcc cannot find its headers.
if(TARGET torch_cuda AND CMAKE_CUDA_COMPILER MATCHES "nvcc$")
  kindling_cuda_source(kindling cuda/detail/launch.cu)
endif()
