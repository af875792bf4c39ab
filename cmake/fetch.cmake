# Pinned sources of the small libraries, for a machine that lacks them. Each is installed along with Kindling.
include(FetchContent)

set(KINDLING_DOWNLOADS ${PROJECT_BINARY_DIR}/downloads CACHE PATH "Where the archives of fetched libraries are kept")

# Adds a library's project, and sets `fetched`. FetchContent's own download would make a failure fatal, even for an
# optional library.
function(kindling_fetch name version url sha256)
  set(fetched FALSE PARENT_SCOPE)
  string(TOUPPER ${name} upper)
  set(archive ${KINDLING_DOWNLOADS}/${name}-${version}.tar.gz)
  if(NOT FETCHCONTENT_SOURCE_DIR_${upper} AND NOT EXISTS ${archive})
    if(NOT KINDLING_FETCH)
      return()
    endif()
    string(RANDOM suffix)
    file(DOWNLOAD https://github.com/${url} ${archive}.${suffix} TLS_VERIFY ON INACTIVITY_TIMEOUT 30 STATUS status)
    file(SHA256 ${archive}.${suffix} found)
    if(NOT found STREQUAL sha256)
      file(REMOVE ${archive}.${suffix})
      list(GET status 1 reason)
      message(STATUS "Fetching ${name} ${version} did not give the pinned archive: ${reason}")
      return()
    endif()
    file(RENAME ${archive}.${suffix} ${archive})
  endif()
  # CMake 3.25 would take a later SYSTEM for a part of the value before it.
  FetchContent_Declare(${name} SYSTEM URL ${archive} URL_HASH SHA256=${sha256} ${ARGN})
  set(BUILD_SHARED_LIBS OFF)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW) # So that plain variables can set their options.
  set(CMAKE_POLICY_DEFAULT_CMP0126 NEW)
  FetchContent_MakeAvailable(${name})
  set(fetched TRUE PARENT_SCOPE)
endfunction()

# Our package then names the library as it would name the system's.
function(kindling_import_as imported built)
  add_library(${imported} INTERFACE IMPORTED GLOBAL)
  target_link_libraries(${imported} INTERFACE ${built})
endfunction()

function(kindling_fetch_nlohmann_json)
  set(JSON_Install ${PROJECT_IS_TOP_LEVEL})
  kindling_fetch(nlohmann_json 3.11.3 nlohmann/json/archive/refs/tags/v3.11.3.tar.gz
    0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406)
endfunction()

function(kindling_fetch_cxxopts)
  kindling_fetch(cxxopts 3.3.1 jarro2783/cxxopts/archive/refs/tags/v3.3.1.tar.gz
    3bfc70542c521d4b55a46429d808178916a579b28d048bd8c727ee76c39e2072)
endfunction()

function(kindling_fetch_Catch2)
  set(CMAKE_CXX_STANDARD 20)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
  set(CMAKE_UNITY_BUILD ON)
  kindling_fetch(Catch2 3.7.1 catchorg/Catch2/archive/refs/tags/v3.7.1.tar.gz
    c991b247a1a0d7bb9c39aa35faf0fe9e19764213f28ffba3109388e62ee0269c)
endfunction()

function(kindling_fetch_hwy)
  foreach(part CONTRIB EXAMPLES TESTS)
    set(HWY_ENABLE_${part} OFF)
  endforeach()
  set(HWY_ENABLE_INSTALL ${PROJECT_IS_TOP_LEVEL})
  kindling_fetch(highway 1.2.0 google/highway/archive/refs/tags/1.2.0.tar.gz
    7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343)
  if(fetched)
    kindling_import_as(hwy::hwy hwy)
  endif()
endfunction()

# Builds a C library from these sources. Its own project would also build a shared library, programs and tests.
function(kindling_c_library imported name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;HEADERS;DEFINITIONS")
  add_library(kindling_${name} STATIC ${arg_SOURCES})
  set_target_properties(kindling_${name} PROPERTIES OUTPUT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(kindling_${name} PRIVATE ${arg_DEFINITIONS})
  list(GET arg_HEADERS 0 header)
  cmake_path(GET header PARENT_PATH folder)
  target_include_directories(kindling_${name} SYSTEM PUBLIC ${folder})
  kindling_import_as(${imported} kindling_${name})
  if(PROJECT_IS_TOP_LEVEL)
    install(TARGETS kindling_${name})
    install(FILES ${arg_HEADERS} TYPE INCLUDE)
  endif()
endfunction()

function(kindling_fetch_ZLIB)
  kindling_fetch(zlib 1.3.1 madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz
    9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23 SOURCE_SUBDIR none)
  if(fetched)
    FetchContent_GetProperties(zlib SOURCE_DIR folder)
    file(GLOB sources ${folder}/*.c)
    kindling_c_library(ZLIB::ZLIB z SOURCES ${sources} HEADERS ${folder}/zlib.h ${folder}/zconf.h DEFINITIONS HAVE_UNISTD_H)
  endif()
endfunction()

function(kindling_fetch_utf8proc)
  kindling_fetch(utf8proc 2.9.0 JuliaStrings/utf8proc/archive/refs/tags/v2.9.0.tar.gz
    18c1626e9fc5a2e192311e36b3010bfc698078f692888940f1fa150547abb0c1 SOURCE_SUBDIR none)
  if(fetched)
    FetchContent_GetProperties(utf8proc SOURCE_DIR folder)
    kindling_c_library(utf8proc::utf8proc utf8proc SOURCES ${folder}/utf8proc.c HEADERS ${folder}/utf8proc.h)
  endif()
endfunction()

function(kindling_fetch_PCRE2)
  kindling_fetch(pcre2 10.42 PCRE2Project/pcre2/releases/download/pcre2-10.42/pcre2-10.42.tar.gz
    c33b418e3b936ee3153de2c61cc638e7e4fe3156022a5c77d0711bcbb9d64f1f SOURCE_SUBDIR none)
  if(NOT fetched)
    return()
  endif()
  FetchContent_GetProperties(pcre2 SOURCE_DIR folder)
  string(APPEND folder /src)
  configure_file(${folder}/config.h.generic ${folder}/config.h COPYONLY)
  configure_file(${folder}/pcre2.h.generic ${folder}/pcre2.h COPYONLY)
  configure_file(${folder}/pcre2_chartables.c.dist ${folder}/pcre2_chartables.c COPYONLY)
  file(GLOB sources ${folder}/pcre2_*.c)
  # These are programs, or parts that other sources include.
  list(FILTER sources EXCLUDE REGEX "_(dftables|fuzzsupport|jit_match|jit_misc|jit_test|printint|ucptables)\\.c$")
  kindling_c_library(PCRE2::8BIT pcre2-8 SOURCES ${sources} HEADERS ${folder}/pcre2.h
    DEFINITIONS HAVE_CONFIG_H HAVE_MEMMOVE PCRE2_CODE_UNIT_WIDTH=8 SUPPORT_JIT SUPPORT_UNICODE)
endfunction()
