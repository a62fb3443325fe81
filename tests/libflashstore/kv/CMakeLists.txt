add_library(test_kv_engine STATIC device_suite.c engine.c tier_tools.c)
target_link_libraries(test_kv_engine PUBLIC test_fixture test_devices)

foreach(name cache clone input limits model parts tier tier_faults tier_handles tier_space)
  flashstore_test(kv_${name} SOURCES ${name}_test.c LINK test_kv_engine)
endforeach()
target_link_options(test_kv_input PRIVATE LINKER:--wrap=memory_limit_bytes)
flashstore_test_on_other_storages(kv_tier)

if(FLASHSTORE_HAVE_CUDA)
  include_directories(SYSTEM ${CUDAToolkit_INCLUDE_DIRS})
  flashstore_test(kv_on_gpu SOURCES gpu_test.c LINK test_kv_engine test_cuda_application LABELS gpu)
endif()
flashstore_simulated_test(kv_simulated SOURCES simulated_test.c LINK test_kv_engine LABELS slow)
