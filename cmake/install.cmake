include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kindling)
install(TARGETS kindling EXPORT kindling_targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES kindling.hpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/kindling)
install(DIRECTORY engine metrics handlers models DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/kindling
  FILES_MATCHING PATTERN *.hpp PATTERN gloo_declarations EXCLUDE)
install(FILES LICENSE README.md TYPE DOC)
if(KINDLING_BUILD_TRAINER)
  install(TARGETS kindling_trainer EXPORT kindling_targets)
  install(TARGETS kindling_cli)
  if(SKBUILD)
    include(cmake/wheel.cmake)
  endif()
  file(GLOB public_headers apps/trainer/*.hpp)
  install(FILES ${public_headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/kindling/apps/trainer)
  install(DIRECTORY configs DESTINATION ${CMAKE_INSTALL_DATADIR}/kindling)
endif()

# The libraries are static, so a program that links them must also find what they were linked with.
get_target_property(linked kindling LINK_LIBRARIES)
install(EXPORT kindling_targets NAMESPACE kindling:: FILE kindling-targets.cmake DESTINATION ${package_folder})
configure_file(cmake/kindling-config.cmake.in kindling-config.cmake @ONLY)
write_basic_package_version_file(kindling-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/kindling-config.cmake ${PROJECT_BINARY_DIR}/kindling-config-version.cmake
  cmake/libtorch.cmake cmake/parquet.cmake cmake/plain_library.cmake DESTINATION ${package_folder})

set(CPACK_GENERATOR TGZ)
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_PACKAGE_FILE_NAME kindling-${PROJECT_VERSION}-torch${Torch_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
