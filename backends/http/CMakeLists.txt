flashstore_part(http_text SOURCES text.c url.c)

if(FLASHSTORE_HAVE_S3 OR FLASHSTORE_HAVE_VAULT)
  flashstore_part(http SOURCES body.c command.c exchange.c http.c latency.c libcurl.c retry.c)
  target_include_directories(flashstore_http SYSTEM PRIVATE ${curl_INCLUDE_DIR})
endif()

# auditwheel bundles only what is linked. So the wheel has an empty library that links libcurl, and
# libflashstore loads that one.
if(FLASHSTORE_BUNDLED_CURL)
  file(CONFIGURE OUTPUT empty.c CONTENT "")
  add_library(flashstore_curl MODULE ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
  set_target_properties(flashstore_curl PROPERTIES OUTPUT_NAME flashstore-curl)
  target_link_options(flashstore_curl PRIVATE LINKER:--no-as-needed)
  target_link_libraries(flashstore_curl PRIVATE flashstore::curl)
  install(TARGETS flashstore_curl DESTINATION flashstore/lib COMPONENT python)
  add_dependencies(flashstore_http flashstore_curl)
  target_compile_definitions(flashstore_http PRIVATE
                             BUNDLED_CURL="$ORIGIN/$<TARGET_FILE_NAME:flashstore_curl>")
endif()
