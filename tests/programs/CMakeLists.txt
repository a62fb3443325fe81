flashstore_pytest(bench test_bench.py)
flashstore_pytest(bench_kv test_bench_kv.py)
flashstore_pytest(bench_live test_bench_live.py)
flashstore_pytest(bench_scale test_bench_scale.py)
flashstore_pytest(bench_storage test_bench_storage.py)
flashstore_pytest(demo test_demo.py)
flashstore_pytest(example_s3 test_example_s3.py)

add_test(NAME example_host COMMAND example_host)

# These check the build and the sources, which sanitizers have nothing to say about.
if(NOT FLASHSTORE_SANITIZE)
  flashstore_pytest(install test_install.py)
  flashstore_pytest(boundaries test_boundaries.py)
  get_property(objects GLOBAL PROPERTY FLASHSTORE_OBJECTS)
  file(GENERATE OUTPUT objects.txt
       CONTENT "$<JOIN:${objects};$<TARGET_OBJECTS:flashstore_cli>;$<TARGET_OBJECTS:flashstore_process>,\n>\n")
  flashstore_pytest(mutation_patterns test_mutations.py)
  flashstore_pytest(scripts test_scripts.py)
endif()

foreach(program with_gpu decode_resumes)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE test_harness)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endforeach()

function(flashstore_gpu_program name)
  add_test(NAME ${name} COMMAND with_gpu ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()

if(FLASHSTORE_HAVE_CUDA)
  flashstore_gpu_program(example_cuda $<TARGET_FILE:example_cuda>)
  flashstore_gpu_program(example_decode $<TARGET_FILE:decode_resumes> $<TARGET_FILE:example_decode>)
else()
  flashstore_gpu_program(example_cuda)
  flashstore_gpu_program(example_decode)
endif()
flashstore_gpu_program(bench_on_gpu $<TARGET_FILE:flashstore_bench> checkpoint --size 16M --runs 1
                       --only delta,regions,ring-back)
flashstore_gpu_program(bench_pause_on_gpu $<TARGET_FILE:flashstore_bench> pause --size 16M --runs 2
                       --only pause,peer)
flashstore_gpu_program(bench_kv_on_gpu $<TARGET_FILE:flashstore_bench> kv --size 256MiB --runs 1
                       --only both,calls,peer)
