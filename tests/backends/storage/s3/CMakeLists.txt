flashstore_test(s3_url SOURCES url.c)

add_executable(s3_conformance conformance.c)
set(programs s3_conformance)
set(have_libs3 $<BOOL:${FLASHSTORE_HAVE_LIBS3}>)
target_compile_definitions(s3_conformance PRIVATE HAVE_LIBS3=${have_libs3})
flashstore_s3_test(s3_conformance $<TARGET_FILE:s3_conformance>)

if(FLASHSTORE_HAVE_S3)
  flashstore_test(s3_range SOURCES range.c)
  flashstore_test(s3_settings SOURCES settings.c)

  add_executable(s3_driver driver.c)
  list(APPEND programs s3_driver)
  flashstore_pytest(s3_storage .)
  set_property(TEST s3_storage APPEND PROPERTY ENVIRONMENT FLASHSTORE_HAVE_LIBS3=${have_libs3})
else()
  flashstore_test(s3_not_built SOURCES not_built.c)
endif()

foreach(program IN LISTS programs)
  target_link_libraries(${program} PRIVATE test_backends)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endforeach()
