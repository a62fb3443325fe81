add_library(simulated_nvml SHARED simulated_nvml.c)
set_target_properties(simulated_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/simulated_nvml)

flashstore_test(confidential_simulated SOURCES modes.c LINK ${CMAKE_DL_LIBS})
target_compile_definitions(test_confidential_simulated PRIVATE
                           SIMULATOR_PATH="$<TARGET_FILE:simulated_nvml>")
add_dependencies(test_confidential_simulated simulated_nvml)
