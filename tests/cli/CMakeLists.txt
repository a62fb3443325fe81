add_executable(save_regions save_regions.c)
target_link_libraries(save_regions PRIVATE flashstore::flashstore)
set_target_properties(save_regions PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

flashstore_pytest(cli .)
