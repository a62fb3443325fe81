add_library(test_fixture STATIC copy_engine.c fixture.c gate.c live_suite.c trainer.c
            upkeep_fixture.c)
target_link_libraries(test_fixture PUBLIC test_harness OpenSSL::Crypto)

# flashstore_test_on_other_storages(<name>...)
# Runs each flashstore_test() again: as <name>_on_rocksdb, and through each S3 client as
# <name>_on_s3_<server>. The test gets its storage from the fixture.
function(flashstore_test_on_other_storages)
  set(through_each_client "FLASHSTORE_TEST_STORAGE=s3 \"$0\"")
  if(FLASHSTORE_HAVE_LIBS3)
    string(APPEND through_each_client " && FLASHSTORE_TEST_STORAGE=libs3 \"$0\"")
  endif()
  foreach(name ${ARGN})
    # A server makes a suite slow, and sanitizers see both the suite and the backend's own tests.
    if(NOT FLASHSTORE_SANITIZE)
      flashstore_s3_test(${name}_on_s3 sh -c ${through_each_client} $<TARGET_FILE:test_${name}>)
    endif()
    if(FLASHSTORE_HAVE_ROCKSDB)
      add_test(NAME ${name}_on_rocksdb COMMAND test_${name})
    else()
      flashstore_skipped_test(${name}_on_rocksdb "RocksDB is not built")
    endif()
    set_tests_properties(${name}_on_rocksdb PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600 ENVIRONMENT
                         "FLASHSTORE_TEST_STORAGE=rocksdb;${FLASHSTORE_ROCKSDB_TSAN}")
    if(NOT name MATCHES "^(gc|live)$")
      set_property(TEST ${name}_on_rocksdb PROPERTY LABELS no-tsan)
    endif()
  endforeach()
endfunction()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.c)
list(REMOVE_ITEM sources confidential_test.c encoding_gpu_test.c fingerprints_test.c gpu_test.c
     several_gpus_test.c windows_test.c)
set(slow_tests bases cancel checkpoint claim commit connections copy damage encoding gc history index
               live retention save)
foreach(source ${sources})
  string(REGEX REPLACE "_test\\.c$" "" name ${source})
  set(label quick)
  if(name IN_LIST slow_tests)
    set(label slow)
  endif()
  flashstore_test(${name} SOURCES ${source} LINK test_fixture LABELS ${label})
endforeach()
set_property(TEST damage APPEND PROPERTY LABELS no-tsan)

flashstore_test_on_other_storages(checkpoint claim commit copy encoding gc live losses restore save)

if(FLASHSTORE_HAVE_CUDA)
  flashstore_test(api_on_gpu SOURCES gpu_test.c LINK test_fixture test_cuda_application LABELS gpu)
  flashstore_test(api_fingerprints_on_gpu SOURCES fingerprints_test.c
                  LINK test_fixture test_cuda_application LABELS gpu)
  flashstore_test(api_windows_on_gpu SOURCES windows_test.c LINK test_fixture test_cuda_application
                  LABELS gpu)
  flashstore_test(api_encoding_on_gpu SOURCES encoding_gpu_test.c
                  LINK test_fixture test_cuda_application LABELS gpu)
  foreach(name api_on_gpu api_encoding_on_gpu api_fingerprints_on_gpu api_windows_on_gpu)
    target_include_directories(test_${name} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  endforeach()
endif()
foreach(name confidential encoding_gpu fingerprints several_gpus windows)
  flashstore_simulated_test(api_${name} SOURCES ${name}_test.c LINK test_fixture LABELS slow)
endforeach()

file(GLOB lists CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
