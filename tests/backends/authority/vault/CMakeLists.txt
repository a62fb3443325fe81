flashstore_test(vault_url SOURCES url.c)

if(FLASHSTORE_HAVE_VAULT)
  flashstore_test(vault_settings SOURCES settings.c)
  add_executable(vault_driver driver.c)
  target_link_libraries(vault_driver PRIVATE test_harness)
  set_target_properties(vault_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  flashstore_pytest(vault_authority .)
endif()
