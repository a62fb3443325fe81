flashstore_pytest(run_supervising test_supervising.py)
flashstore_pytest(run_checkpoints test_checkpoints.py)
flashstore_pytest(run_interleaving test_interleaving.py)
# The tracer is built without sanitizers.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT FLASHSTORE_SANITIZE)
  add_executable(watchful_program watchful_program.c)
  target_link_libraries(watchful_program PRIVATE Threads::Threads)
  set_target_properties(watchful_program PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  flashstore_pytest(run_killed_criu test_killed_criu.py)
endif()
flashstore_s3_test(run_from_s3 ${FLASHSTORE_PYTHON} -B -m pytest -q -rs -p no:cacheprovider
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_checkpoints.py::test_resumes_from_a_copy)

if(NOT TARGET flashstore_preload OR NOT TARGET CUDA::cuda_driver)
  flashstore_skipped_test(run_simulated_gpu "the GPU path is not built, which takes nvcc and x86-64")
  return()
endif()
# A sanitizer's runtime must come first in a program, where the preloaded library is.
if(FLASHSTORE_SANITIZE)
  return()
endif()

# These find the driver as any program does, so LD_LIBRARY_PATH can give them the simulated one.
add_executable(driver_program driver_program.c)
target_link_libraries(driver_program PRIVATE CUDA::cuda_driver Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(driver_program PROPERTIES SKIP_BUILD_RPATH ON)
add_dependencies(driver_program simulated_driver)
foreach(runtime shared static)
  add_executable(${runtime}_runtime_program runtime_program.cu)
  set_target_properties(${runtime}_runtime_program PROPERTIES CUDA_RUNTIME_LIBRARY ${runtime})
endforeach()
set_target_properties(driver_program shared_runtime_program static_runtime_program PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

flashstore_pytest(run_simulated_gpu test_simulated_gpu.py)
add_test(NAME run_on_gpu COMMAND with_gpu ${FLASHSTORE_GPU_PYTHON} -B -m pytest -q -rs
                                 -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_gpu.py)
set_tests_properties(run_on_gpu PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 TIMEOUT 1200
                     ENVIRONMENT "${test_environment}")
