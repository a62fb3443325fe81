add_library(test_fixture STATIC fixture.c live_suite.c)
target_link_libraries(test_fixture PUBLIC test_harness)

foreach(name checkpoint commit damage history live open pool restore save tracking)
  flashstore_test(${name} SOURCES ${name}_test.c LINK test_fixture)
endforeach()

if(FLASHSTORE_HAVE_CUDA)
  flashstore_test(api_on_gpu SOURCES gpu_test.c LINK test_fixture test_cuda_application LABELS gpu)
  target_include_directories(test_api_on_gpu SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()
