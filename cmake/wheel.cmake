# The wheel holds the command and each shared library that it needs, but for those of the C and C++ runtime, which every
# Linux has, and those that come with the package torch. The package's launcher finds them all, so the wheel keeps no
# path of the machine that has built it.
set_target_properties(kindling_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF)
install(TARGETS kindling_cli DESTINATION kindling/bin COMPONENT wheel)

# A wheel cannot hold links, so each library is copied under the name by which it is needed.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES $<TARGET_FILE:kindling_cli> RESOLVED_DEPENDENCIES_VAR libraries
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv|util|gcc_s|stdc\\+\\+|gomp)\\.so"
      "^lib(torch|c10|cuda|cublas|nv)")
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(REAL_PATH ${library} library)
    file(INSTALL ${library} DESTINATION ${CMAKE_INSTALL_PREFIX}/kindling/lib RENAME ${name})
  endforeach()
  ]] COMPONENT wheel)
