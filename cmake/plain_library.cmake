# Imports a C library that Linux distributions ship without a CMake package, if it is there.
function(kindling_find_plain_library target header library)
  find_path(KINDLING_${library}_INCLUDE_DIR ${header})
  find_library(KINDLING_${library}_LIBRARY ${library})
  if(NOT TARGET ${target} AND KINDLING_${library}_INCLUDE_DIR AND KINDLING_${library}_LIBRARY)
    add_library(${target} UNKNOWN IMPORTED GLOBAL)
    set_target_properties(${target} PROPERTIES
      IMPORTED_LOCATION ${KINDLING_${library}_LIBRARY}
      INTERFACE_INCLUDE_DIRECTORIES ${KINDLING_${library}_INCLUDE_DIR})
  endif()
endfunction()
