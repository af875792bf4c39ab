cmake_minimum_required(VERSION 3.25)
# C is for zlib, where it is fetched.
project(kindling VERSION 0.2.0 LANGUAGES C CXX)

option(KINDLING_BUILD_TRAINER "Build the trainer library and the kindling command" ON)
option(KINDLING_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(KINDLING_FETCH "Download the small libraries that the system lacks" ON)
option(KINDLING_UNITY_BUILD "Compile many sources as one unit, so that LibTorch's headers are parsed once" ON)
option(KINDLING_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_library(kindling STATIC)
add_library(kindling::kindling ALIAS kindling)
kindling_configure(kindling)
set_target_properties(kindling PROPERTIES KINDLING_FEATURES "")
kindling_link_headers(kindling.hpp engine metrics handlers models apps)
target_compile_features(kindling PUBLIC cxx_std_20)
# at::RecordFunction has another layout without it, and the LibTorch that hands us one is a release build.
target_compile_definitions(kindling PRIVATE NDEBUG)
target_include_directories(kindling PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_link_libraries(kindling PUBLIC torch nlohmann_json::nlohmann_json PRIVATE ZLIB::ZLIB Threads::Threads)
if(KINDLING_LIBICONV)
  target_link_libraries(kindling PRIVATE ${KINDLING_LIBICONV})
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # The libtorch.so of the 2.11 wheel exports a std::filesystem::remove_all that crashes. The C++ library must come first.
  target_link_options(kindling INTERFACE "LINKER:--push-state,--no-as-needed,-lstdc++,--pop-state")
endif()
if(TARGET OpenMP::OpenMP_CXX)
  # at::parallel_for is inline, and runs on one thread unless its caller is compiled with OpenMP.
  target_link_libraries(kindling PRIVATE OpenMP::OpenMP_CXX)
endif()

add_subdirectory(engine)
add_subdirectory(metrics)
add_subdirectory(handlers)
add_subdirectory(models)
kindling_cold_units(kindling handlers json nn c10d torchscript exported parquet onnx)
# Apart from the units, so that a change of these recompiles one small file.
get_target_property(features kindling KINDLING_FEATURES)
list(JOIN features " " features)
target_sources(kindling PRIVATE engine/version.cpp)
set_source_files_properties(engine/version.cpp PROPERTIES COMPILE_DEFINITIONS
  "KINDLING_VERSION=\"${PROJECT_VERSION}\";KINDLING_LIBTORCH_VERSION=\"${Torch_VERSION}\";KINDLING_FEATURES=\"${features}\"")

if(KINDLING_BUILD_TRAINER)
  add_subdirectory(apps/trainer)
endif()
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(apps/bench)
  add_subdirectory(apps/examples)
  include(cmake/install.cmake)
endif()
if(KINDLING_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
