add_library(test_fixture STATIC fixture.c live_suite.c)
target_link_libraries(test_fixture PUBLIC test_harness)

# add_test_on(<storage> <name> [<launcher>...])
function(add_test_on storage name)
  add_test(NAME ${name}_on_${storage} COMMAND ${ARGN} $<TARGET_FILE:test_${name}>)
  set_tests_properties(${name}_on_${storage} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600 ENVIRONMENT
                       "FLASHSTORE_TEST_STORAGE=${storage};FLASHSTORE_BUILD=${PROJECT_BINARY_DIR}")
endfunction()

# flashstore_test_on_other_storages(<name>)
# Runs a flashstore_test() again on each storage that is built, as <name>_on_<storage>. The test
# gets its storage from the fixture or from fresh_location().
function(flashstore_test_on_other_storages name)
  if(FLASHSTORE_HAVE_ROCKSDB)
    add_test_on(rocksdb ${name})
    set_property(TEST ${name}_on_rocksdb APPEND PROPERTY ENVIRONMENT ${FLASHSTORE_ROCKSDB_TSAN})
  endif()
endfunction()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.c)
list(REMOVE_ITEM sources gpu_test.c)
foreach(source ${sources})
  string(REGEX REPLACE "_test\\.c$" "" name ${source})
  flashstore_test(${name} SOURCES ${source} LINK test_fixture)
endforeach()

foreach(name checkpoint live restore save)
  flashstore_test_on_other_storages(${name})
endforeach()

if(FLASHSTORE_HAVE_CUDA)
  flashstore_test(api_on_gpu SOURCES gpu_test.c LINK test_fixture test_cuda_application LABELS gpu)
  target_include_directories(test_api_on_gpu SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()

file(GLOB lists CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
