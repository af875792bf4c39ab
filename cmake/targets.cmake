set(kindling_library_type STATIC)
if(KINDLING_SHARED)
  set(kindling_library_type SHARED)
endif()

if(KINDLING_PRECOMPILE_HEADERS)
  # All targets share one precompiled header, so all need the options that it was compiled with.
  add_compile_options(-fPIC ${OpenMP_CXX_FLAGS})
  file(CONFIGURE OUTPUT headers.cpp CONTENT "")
  add_library(kindling_headers OBJECT ${PROJECT_BINARY_DIR}/headers.cpp)
  set_target_properties(kindling_headers PROPERTIES CXX_STANDARD 20 CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF)
  target_link_libraries(kindling_headers PRIVATE torch nlohmann_json::nlohmann_json)
  target_precompile_headers(kindling_headers PRIVATE
    <ATen/core/dispatch/Dispatcher.h> <nlohmann/json.hpp> <torch/nn/module.h> <filesystem> <fstream> <future> <ranges>)
endif()

# Gives one of our targets our warnings and build settings. None of them reaches a consumer.
function(kindling_configure target)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    CXX_SCAN_FOR_MODULES OFF
    POSITION_INDEPENDENT_CODE ON
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
    UNITY_BUILD ${KINDLING_UNITY_BUILD}
    UNITY_BUILD_MODE GROUP)
  if(KINDLING_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} REUSE_FROM kindling_headers)
  endif()
  if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
    target_compile_options(${target} PRIVATE
      -Wall -Wextra -Wpedantic -Wnon-virtual-dtor -Woverloaded-virtual -Wfloat-conversion
      $<$<BOOL:${KINDLING_WERROR}>:-Werror>)
  endif()
endfunction()

# Adds sources that are compiled together as the unit `group`. Each unit pays several seconds for LibTorch's headers, so
# the library has few, and they go by the slow headers that their sources share:
#   core      the engine and the layers below it
#   steps     optimizers, steps and metrics
#   readers   files, tables, images and loaders
#   handlers  the handlers other than loggers
#   json      what needs all of nlohmann_json
#   nn        what needs torch::nn or torch::optim
#   c10d, dispatcher, torchscript   what needs those parts of LibTorch
#   kernels   the entries of the table of kernels
#   text      the tokenizer
#   text_tasks  the rows that text makes, and chat templates
#   parquet   what needs Arrow
#   exported  the reader of torch.export's archives
#   onnx      the export to ONNX
# A source may be a pattern, which leaves out the stand-ins of optional parts. A later call may move a source to another
# unit, or with the group "" out of the units.
function(kindling_sources target group)
  foreach(pattern IN LISTS ARGN)
    set(files ${pattern})
    if(pattern MATCHES "\\*")
      file(GLOB files CONFIGURE_DEPENDS ${pattern})
      list(FILTER files EXCLUDE REGEX "absent\\.cpp$")
    endif()
    target_sources(${target} PRIVATE ${files})
    set_source_files_properties(${files} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP "${group}" HEADER_FILE_ONLY OFF)
  endforeach()
endfunction()

# Adds an optional feature if all the libraries that it NEEDS are there. Otherwise it adds the source ABSENT to the unit
# `readers`, and leaves out those of the feature's SOURCES that a pattern has added.
function(kindling_optional feature group)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "ABSENT" "NEEDS;SOURCES")
  foreach(library IN LISTS arg_NEEDS)
    if(NOT TARGET ${library})
      file(GLOB files ${arg_SOURCES})
      set_source_files_properties(${files} TARGET_DIRECTORY kindling PROPERTIES HEADER_FILE_ONLY ON)
      kindling_sources(kindling readers ${arg_ABSENT})
      return()
    endif()
  endforeach()
  kindling_sources(kindling "${group}" ${arg_SOURCES})
  target_link_libraries(kindling PRIVATE ${arg_NEEDS})
  kindling_feature(${feature})
endfunction()

# Optimizes those units less, which compiles them much sooner. It is for code in which a run spends little time.
function(kindling_cold_units target)
  get_target_property(folder ${target} BINARY_DIR)
  list(TRANSFORM ARGN REPLACE ".+" "${folder}/CMakeFiles/${target}.dir/Unity/unity_\\0_cxx.cxx" OUTPUT_VARIABLE units)
  set_source_files_properties(${units} TARGET_DIRECTORY ${target} PROPERTIES
    COMPILE_OPTIONS "$<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU,Clang>>:-O1>")
endfunction()

# Adds a source that nvcc compiles, for the GPUs in common use. Newer ones compile the last of these when they load it.
# It is a command of its own: CMake's CUDA language would have to be enabled by each project that includes Kindling.
function(kindling_cuda_source target source)
  set(architectures 75 80 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 100 120)
  endif()
  list(GET architectures -1 newest)
  list(TRANSFORM architectures REPLACE ".+" "-gencode=arch=compute_\\0,code=sm_\\0")
  cmake_path(GET source FILENAME name)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  set(host_compiler ${CMAKE_CXX_COMPILER})
  if(CMAKE_CUDA_HOST_COMPILER)
    set(host_compiler ${CMAKE_CUDA_HOST_COMPILER})
  endif()
  add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM COMMAND_EXPAND_LISTS
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${CMAKE_CUDA_COMPILER} -ccbin ${host_compiler} -std=c++20 -O3
      --expt-relaxed-constexpr -Xcompiler=-fPIC "$<$<BOOL:${KINDLING_WERROR}>:-Werror=all-warnings>"
      ${architectures} -gencode=arch=compute_${newest},code=compute_${newest} -I${PROJECT_BINARY_DIR}/include
      -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object})
  add_custom_target(${target}_cuda_object DEPENDS ${object})
  add_dependencies(${target} ${target}_cuda_object)
  target_sources(${target} PRIVATE ${object})
endfunction()

# Notes an optional part that this build has, for `build_info`.
function(kindling_feature name)
  set_property(TARGET kindling APPEND PROPERTY KINDLING_FEATURES ${name})
endfunction()

# Headers stand beside their sources. Links in the build folder let them be spelt <kindling/...>, as once installed.
function(kindling_link_headers)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/kindling)
  foreach(entry IN LISTS ARGN)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${PROJECT_BINARY_DIR}/include/kindling/${entry} SYMBOLIC)
  endforeach()
endfunction()
