flashstore_pytest(bench test_bench.py)
flashstore_pytest(demo test_demo.py)

add_test(NAME example_host COMMAND example_host)

# These check the build and the sources, which sanitizers have nothing to say about.
if(NOT FLASHSTORE_SANITIZE)
  flashstore_pytest(install test_install.py)
  flashstore_pytest(boundaries test_boundaries.py)
  flashstore_pytest(scripts test_scripts.py)
endif()

add_executable(with_gpu with_gpu.c)
target_link_libraries(with_gpu PRIVATE test_harness)
set_target_properties(with_gpu PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

function(flashstore_gpu_program name)
  add_test(NAME ${name} COMMAND with_gpu ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()

if(FLASHSTORE_HAVE_CUDA)
  flashstore_gpu_program(example_cuda $<TARGET_FILE:example_cuda>)
else()
  flashstore_gpu_program(example_cuda)
endif()
flashstore_gpu_program(bench_on_gpu $<TARGET_FILE:flashstore_bench> checkpoint --size 16M --runs 1
                       --only delta,regions,ring-back)
