# The libraries that flashstore calls. Sets FLASHSTORE_HAVE_<option> for each optional part.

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

# flashstore_optional(<option> [<library> <header> <package>]...)
function(flashstore_optional option)
  set(FLASHSTORE_HAVE_${option} OFF PARENT_SCOPE)
  if(NOT FLASHSTORE_${option})
    return()
  endif()
  set(wanted ${ARGN})
  while(wanted)
    list(POP_FRONT wanted name header package)
    flashstore_find(${name} ${header})
    if(TARGET flashstore::${name})
      continue()
    elseif(FLASHSTORE_${option} STREQUAL "AUTO")
      message(STATUS "flashstore: FLASHSTORE_${option} is off, for want of ${package}")
      return()
    endif()
    message(FATAL_ERROR "FLASHSTORE_${option} is on, but lib${name} is missing: install ${package}")
  endwhile()
  set(FLASHSTORE_HAVE_${option} ON PARENT_SCOPE)
endfunction()

flashstore_optional(S3 curl curl/curl.h libcurl4-openssl-dev expat expat.h libexpat1-dev)
if(FLASHSTORE_HAVE_S3)
  flashstore_optional(LIBS3 s3 libs3.h libs3-dev)
endif()
# Upstream's libs3 has the same names as Debian's 2.0, with other arguments.
if(FLASHSTORE_HAVE_LIBS3)
  try_compile(libs3_fits SOURCE_FROM_CONTENT libs3.c [[
    #include <libs3.h>
    void remove_object(void) { S3_delete_object(0, 0, 0, 0, 0); }
    int main(void) { return 0; }]] LINK_LIBRARIES flashstore::s3 NO_CACHE)
  if(NOT libs3_fits AND NOT FLASHSTORE_LIBS3 STREQUAL "AUTO")
    message(FATAL_ERROR "FLASHSTORE_LIBS3 is on, but ${s3_INCLUDE_DIR}/libs3.h is not that of libs3 2.0")
  elseif(NOT libs3_fits)
    message(STATUS "flashstore: FLASHSTORE_LIBS3 is off, since this libs3 is not 2.0")
    set(FLASHSTORE_HAVE_LIBS3 OFF)
  endif()
endif()
flashstore_optional(ROCKSDB rocksdb rocksdb/c.h librocksdb-dev)
flashstore_optional(VAULT curl curl/curl.h libcurl4-openssl-dev)
flashstore_optional(TESTS cmocka cmocka.h libcmocka-dev)
