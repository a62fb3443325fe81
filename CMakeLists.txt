cmake_minimum_required(VERSION 3.25)

file(STRINGS include/flashstore/system.h version REGEX "define FLASHSTORE_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(flashstore VERSION ${version} LANGUAGES C
        DESCRIPTION "Encrypted, deduplicated snapshots of GPU and host memory")

set(FLASHSTORE_CUDA AUTO CACHE STRING "Build the GPU path: ON, OFF, or AUTO for where nvcc is found")
set(FLASHSTORE_S3 AUTO CACHE STRING "Build s3://: ON, OFF, or AUTO for where libcurl and expat are found")
set(FLASHSTORE_LIBS3 AUTO CACHE STRING "Build ?client=libs3: ON, OFF, or AUTO for where libs3 is found")
set(FLASHSTORE_ROCKSDB AUTO CACHE STRING "Build rocksdb://: ON, OFF, or AUTO for where RocksDB is found")
set(FLASHSTORE_VAULT AUTO CACHE STRING "Build vault://: ON, OFF, or AUTO for where libcurl is found")
set(FLASHSTORE_TESTS AUTO CACHE STRING "Build the tests: ON, OFF, or AUTO for where cmocka is found")
set(FLASHSTORE_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
option(FLASHSTORE_BUNDLED_CURL "Load the libcurl that scripts/wheel puts in the wheel" OFF)
option(FLASHSTORE_WERROR "Make warnings errors" OFF)

include(GNUInstallDirs)
include(cmake/Compilers.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Library.cmake)

find_program(FLASHSTORE_CCACHE ccache)
if(FLASHSTORE_CCACHE AND FLASHSTORE_HAVE_TESTS AND NOT DEFINED CMAKE_C_COMPILER_LAUNCHER)
  set(CMAKE_C_COMPILER_LAUNCHER ${FLASHSTORE_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${FLASHSTORE_CCACHE})
endif()

foreach(part support format gpu backends libflashstore)
  add_subdirectory(${part})
endforeach()
flashstore_link_libraries()

foreach(program process cli bench examples python)
  add_subdirectory(${program})
endforeach()

if(FLASHSTORE_HAVE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/Install.cmake)
