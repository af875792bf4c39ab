add_library(kindling_trainer ${kindling_library_type})
add_library(kindling::trainer ALIAS kindling_trainer)
kindling_configure(kindling_trainer)
set_target_properties(kindling_trainer PROPERTIES EXPORT_NAME trainer)
target_link_libraries(kindling_trainer PUBLIC kindling PRIVATE $<BUILD_INTERFACE:cxxopts::cxxopts>)
# Without <regex>, cxxopts compiles in a fraction of the time.
target_compile_definitions(kindling_trainer PRIVATE CXXOPTS_NO_REGEX)

kindling_sources(kindling_trainer catalogue data.cpp registry.cpp section.cpp sources/*.cpp config/*.cpp catalogue/*.cpp)
kindling_sources(kindling_trainer job predictor.cpp trainer.cpp console/*.cpp task/*.cpp run_folder/*.cpp job/*.cpp prediction/*.cpp)
kindling_sources(kindling_trainer commands sweep/*.cpp commands/*.cpp)
kindling_cold_units(kindling_trainer catalogue job commands)

add_executable(kindling_cli main.cpp)
kindling_configure(kindling_cli)
set_target_properties(kindling_cli PROPERTIES OUTPUT_NAME kindling INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(kindling_cli PRIVATE kindling_trainer)
