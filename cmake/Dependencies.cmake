# The libraries that flashstore calls. Sets FLASHSTORE_HAVE_TESTS.

find_package(Threads REQUIRED)
find_package(OpenSSL 3.0 REQUIRED COMPONENTS Crypto)

include(${CMAKE_CURRENT_LIST_DIR}/FindLibrary.cmake)

function(flashstore_require name header)
  flashstore_find(${name} ${header})
  if(NOT TARGET flashstore::${name})
    message(FATAL_ERROR "lib${name} is missing: install lib${name}-dev, or run scripts/setup")
  endif()
endfunction()

flashstore_require(xxhash xxhash.h)
flashstore_require(uring liburing.h)
flashstore_require(jansson jansson.h)

set(FLASHSTORE_HAVE_TESTS OFF)
if(FLASHSTORE_TESTS STREQUAL "AUTO")
  flashstore_find(cmocka cmocka.h)
elseif(FLASHSTORE_TESTS)
  flashstore_require(cmocka cmocka.h)
endif()
if(TARGET flashstore::cmocka)
  set(FLASHSTORE_HAVE_TESTS ON)
endif()
