# Compiles the C++ in the README and the manual.
file(GLOB pages ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
add_custom_command(OUTPUT snippets.cpp DEPENDS extract.cmake ${pages} VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DPAGES=${pages}" -DOUT=snippets.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/extract.cmake)
add_library(docs_code OBJECT EXCLUDE_FROM_ALL snippets.cpp)
set_target_properties(docs_code PROPERTIES CXX_SCAN_FOR_MODULES OFF EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(docs_code PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(docs_code PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang>:-O0 -Wno-return-type>)
target_link_libraries(docs_code PRIVATE kindling::trainer)
add_dependencies(kindling_tests docs_code)
