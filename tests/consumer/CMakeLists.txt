# Somebody else's project. It takes Kindling from the git URL KINDLING_GIT if that is set, and otherwise as a package.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(KINDLING_GIT)
  include(FetchContent)
  FetchContent_Declare(kindling GIT_REPOSITORY ${KINDLING_GIT} GIT_TAG ${KINDLING_GIT_TAG})
  FetchContent_MakeAvailable(kindling)
else()
  find_package(kindling 0.1 REQUIRED)
endif()
if(TARGET unit_tests OR TARGET bench_library)
  message(FATAL_ERROR "Kindling's tests have leaked into this project")
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE kindling::trainer)
