flashstore_test(s3_url SOURCES url.c)

add_executable(s3_conformance conformance.c)
target_link_libraries(s3_conformance PRIVATE test_backends)
target_compile_definitions(s3_conformance PRIVATE HAVE_LIBS3=$<BOOL:${FLASHSTORE_HAVE_LIBS3}>)
set_target_properties(s3_conformance PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
flashstore_s3_test(s3_conformance $<TARGET_FILE:s3_conformance>)
