flashstore_test(cuda_idle_driver SOURCES idle_driver.c LINK ${CMAKE_DL_LIBS})
flashstore_simulated_test(cuda_simulated SOURCES simulated.c LABELS slow)
flashstore_simulated_test(cuda_coding_simulated SOURCES coding.c LABELS slow)
if(NOT FLASHSTORE_HAVE_CUDA)
  return()
endif()

include_directories(SYSTEM ${CUDAToolkit_INCLUDE_DIRS})
add_library(test_cuda_application STATIC application.c fingerprint_suite.c)
target_link_libraries(test_cuda_application PUBLIC test_devices ${CMAKE_DL_LIBS})

flashstore_test(cuda_device SOURCES cuda_device.c LINK test_cuda_application LABELS gpu)
flashstore_test(cuda_coding SOURCES coding.c LINK test_cuda_application LABELS gpu)
flashstore_test(cuda_locate SOURCES locate.c LINK test_cuda_application LABELS gpu)

add_library(simulated_driver SHARED
            simulator/driver.c simulator/kernels.c simulator/memory.c simulator/sharing.c
            simulator/threads.c)
# As in the real driver, its own calls stay inside, whatever is preloaded.
target_link_options(simulated_driver PRIVATE LINKER:-Bsymbolic-functions)
target_include_directories(simulated_driver PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
# Not where tests run: an empty entry in LD_LIBRARY_PATH would put it in the real driver's place.
set_target_properties(simulated_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/simulated_driver)
# The thread sanitizer cannot follow the coroutines that the kernels run in. It watches their callers.
set_source_files_properties(simulator/kernels.c simulator/threads.c PROPERTIES
                            COMPILE_OPTIONS -fno-sanitize=thread)
