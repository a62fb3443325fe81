flashstore_test(rocksdb_absent SOURCES absent.c
                ${PROJECT_SOURCE_DIR}/backends/storage/rocksdb/without_rocksdb.c)
if(NOT FLASHSTORE_HAVE_ROCKSDB)
  return()
endif()

set(FLASHSTORE_ROCKSDB_TSAN TSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/tsan.supp
    CACHE INTERNAL "What a test that uses RocksDB needs in its environment")

foreach(name objects processes space damage)
  flashstore_test(rocksdb_${name} SOURCES ${name}.c rig.c LINK test_backends)
  target_include_directories(test_rocksdb_${name} SYSTEM PRIVATE ${rocksdb_INCLUDE_DIR})
  set_tests_properties(rocksdb_${name} PROPERTIES ENVIRONMENT ${FLASHSTORE_ROCKSDB_TSAN})
endforeach()
