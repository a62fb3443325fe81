add_subdirectory(fuzz)
if(FLASHSTORE_SANITIZE MATCHES fuzzer)
  return()
endif()

add_library(test_harness STATIC harness/harness.c)
target_include_directories(test_harness PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(test_harness PUBLIC flashstore_inner flashstore::cmocka)

# flashstore_test(<name> SOURCES <file>... [LINK <target>...] [LABELS <label>...])
# A cmocka program, test_<name>, that sees the library's inner headers too. It exits with 77 to
# say that it was skipped. Without a label, such as gpu or slow, it gets the label quick.
function(flashstore_test name)
  cmake_parse_arguments(test "" "" "SOURCES;LINK;LABELS" ${ARGN})
  add_executable(test_${name} ${test_SOURCES})
  target_link_libraries(test_${name} PRIVATE ${test_LINK} test_harness)
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${name} COMMAND test_${name})
  if(NOT test_LABELS)
    set(test_LABELS quick)
  endif()
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600 LABELS "${test_LABELS}")
endfunction()

# A test that this build cannot have. It is listed as skipped.
function(flashstore_skipped_test name reason)
  add_test(NAME ${name} COMMAND sh -c "echo '${reason}'; exit 77")
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# flashstore_test(), on the simulated CUDA driver at SIMULATOR_PATH.
function(flashstore_simulated_test name)
  if(NOT FLASHSTORE_HAVE_CUDA)
    flashstore_skipped_test(${name} "the GPU path is not built, which takes nvcc")
    return()
  endif()
  flashstore_test(${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE test_cuda_application)
  target_include_directories(test_${name} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(test_${name} PRIVATE SIMULATOR_PATH="$<TARGET_FILE:simulated_driver>"
                             NVML_PATH="$<TARGET_FILE:simulated_nvml>")
  add_dependencies(test_${name} simulated_driver simulated_nvml)
endfunction()

# flashstore_pytest(<name> <file or folder> [LABELS <label>...])
# Python tests, which find the programs under $FLASHSTORE_BUILD.
find_program(FLASHSTORE_PYTHON python3 REQUIRED DOC "A Python with tests/requirements.txt installed")
set(test_environment FLASHSTORE_BUILD=${PROJECT_BINARY_DIR} FLASHSTORE_SANITIZE=${FLASHSTORE_SANITIZE}
                     AWS_EC2_METADATA_DISABLED=true)
function(flashstore_pytest name path)
  cmake_parse_arguments(test "" "" "LABELS" ${ARGN})
  add_test(NAME ${name} COMMAND ${FLASHSTORE_PYTHON} -B -m pytest -q -rs -p no:cacheprovider
                                ${CMAKE_CURRENT_SOURCE_DIR}/${path})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1200 LABELS "${test_LABELS}"
                       ENVIRONMENT "${test_environment}")
endfunction()

# flashstore_s3_test(<name> <command>...) adds the tests <name>_seaweedfs and <name>_minio, which
# run the command under tests/servers/with_s3.py. Write a program as $<TARGET_FILE:target>.
function(flashstore_s3_test name)
  foreach(server seaweedfs minio)
    if(FLASHSTORE_HAVE_S3)
      add_test(NAME ${name}_${server}
               COMMAND ${FLASHSTORE_PYTHON} -B ${PROJECT_SOURCE_DIR}/tests/servers/with_s3.py
                       --server ${server} ${ARGN})
    else()
      flashstore_skipped_test(${name}_${server} "S3 is not built")
    endif()
    set_tests_properties(${name}_${server} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1200
                         ENVIRONMENT "${test_environment}")
  endforeach()
endfunction()

foreach(folder support format gpu backends libflashstore cli programs reader python process docs promises)
  add_subdirectory(${folder})
endforeach()
