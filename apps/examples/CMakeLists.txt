add_custom_target(kindling_examples)

function(kindling_example name library)
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.cpp)
  kindling_configure(${name})
  target_link_libraries(${name} PRIVATE ${library})
  # They spend their time in the libraries, so optimizing them would only slow the build.
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang>:-O0>)
  add_dependencies(kindling_examples ${name})
endfunction()

foreach(name custom_step gan metric_and_handler reinforce several_ranks surrogate transformer)
  kindling_example(${name} kindling::kindling)
endforeach()
if(KINDLING_BUILD_TRAINER)
  kindling_example(embedded_model kindling::trainer)
  kindling_example(own_model kindling::trainer)
  kindling_example(own_step kindling::trainer)
endif()
