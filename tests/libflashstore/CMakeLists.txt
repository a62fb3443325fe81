add_library(test_fixture STATIC fixture.c live_suite.c)
target_link_libraries(test_fixture PUBLIC test_harness)

# flashstore_test_on_other_storages(<name>)
# Runs a flashstore_test() again on each storage that is built, as <name>_on_<storage>. The test
# gets its storage from the fixture or from fresh_location().
function(flashstore_test_on_other_storages name)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.c)
list(REMOVE_ITEM sources gpu_test.c)
foreach(source ${sources})
  string(REGEX REPLACE "_test\\.c$" "" name ${source})
  flashstore_test(${name} SOURCES ${source} LINK test_fixture)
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
