# A LibTorch that links the system's protobuf has found it already. Newer releases of protobuf need their own package
# file, and older ones have none.
macro(kindling_find_protobuf)
  foreach(mode CONFIG MODULE)
    if(NOT TARGET protobuf::libprotobuf)
      find_package(Protobuf ${mode} QUIET GLOBAL)
    endif()
  endforeach()
endmacro()
