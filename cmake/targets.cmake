# Gives one of our targets our warnings and build settings. None of them reaches a consumer.
function(kindling_configure target)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    CXX_SCAN_FOR_MODULES OFF
    POSITION_INDEPENDENT_CODE ON
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
    UNITY_BUILD ${KINDLING_UNITY_BUILD}
    UNITY_BUILD_MODE GROUP)
  if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
    target_compile_options(${target} PRIVATE
      -Wall -Wextra -Wpedantic -Wnon-virtual-dtor -Woverloaded-virtual -Wfloat-conversion
      $<$<BOOL:${KINDLING_WERROR}>:-Werror>)
  endif()
endfunction()

# Adds sources that are compiled together as the unit `group`.
function(kindling_sources target group)
  target_sources(${target} PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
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
