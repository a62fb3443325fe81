add_executable(save_regions save_regions.c)
target_link_libraries(save_regions PRIVATE flashstore::flashstore)
set_target_properties(save_regions PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

flashstore_test(cli_numbers SOURCES numbers.c ${PROJECT_SOURCE_DIR}/cli/input/numbers.c)
target_include_directories(test_cli_numbers PRIVATE ${PROJECT_SOURCE_DIR}/cli)

flashstore_pytest(cli .)
