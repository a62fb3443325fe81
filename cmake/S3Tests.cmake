# flashstore_s3_test(<name> <command>...) adds the tests <name>_seaweedfs and <name>_minio, which
# run the command under tests/servers/with_s3.py. Write a program as $<TARGET_FILE:target>.
function(flashstore_s3_test name)
  foreach(server seaweedfs minio)
    if(FLASHSTORE_HAVE_S3)
      add_test(NAME ${name}_${server}
               COMMAND ${FLASHSTORE_PYTHON} -B ${PROJECT_SOURCE_DIR}/tests/servers/with_s3.py
                       --server ${server} ${ARGN})
    else()
      add_test(NAME ${name}_${server} COMMAND sh -c "echo 'S3 is not built'; exit 77")
    endif()
    set_tests_properties(${name}_${server} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1200 ENVIRONMENT
                         "FLASHSTORE_BUILD=${PROJECT_BINARY_DIR};FLASHSTORE_SANITIZE=${FLASHSTORE_SANITIZE}")
  endforeach()
endfunction()
