flashstore_test(struct_size SOURCES struct_size_test.c)
flashstore_test(migration SOURCES migration_test.c LINK test_fixture LABELS slow no-tsan)
target_compile_definitions(test_migration PRIVATE KEPT_STORE="${CMAKE_CURRENT_SOURCE_DIR}/stores/0.1")

# Python cannot load a library that was built with sanitizers.
if(FLASHSTORE_SANITIZE OR NOT TARGET flashstore_python)
  return()
endif()

flashstore_pytest(interfaces test_interfaces.py)
flashstore_pytest(sizes test_sizes.py)
flashstore_pytest(kept_store test_kept_store.py)
flashstore_pytest(kept_format_2 test_kept_format_2.py)
flashstore_pytest(newer_formats test_newer_formats.py)
flashstore_pytest_in(pytorch pytorch_promises test_pytorch.py NEEDS torch)

set(renew -B ${CMAKE_CURRENT_SOURCE_DIR}/interfaces/baseline.py ${PROJECT_BINARY_DIR})
add_custom_target(renew-baselines VERBATIM
                  COMMAND ${FLASHSTORE_PYTHON} ${renew} c_api command_line python
                  COMMAND ${PROJECT_BINARY_DIR}/environments/pytorch/bin/python ${renew} pytorch)
add_dependencies(renew-baselines flashstore_python)
