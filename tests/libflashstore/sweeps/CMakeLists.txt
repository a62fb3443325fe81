add_library(test_sweeps STATIC contents.c facts.c failure.c image.c kv_engine.c memory_authority.c
                               operations.c sample.c scene.c site.c trials.c wrapping_authority.c)
target_link_libraries(test_sweeps PUBLIC test_fixture test_devices)

add_library(test_sweep_calls STATIC openssl.c resources.c sweep.c)
target_link_libraries(test_sweep_calls PUBLIC test_sweeps)
foreach(call asprintf calloc eventfd free malloc mmap munmap pthread_create pthread_join realloc
             reallocarray strdup tsearch EVP_CIPHER_CTX_new EVP_Digest EVP_KDF_CTX_new getrandom)
  target_link_options(test_sweep_calls INTERFACE LINKER:--wrap=${call},--undefined=__wrap_${call})
endforeach()
flashstore_test(sweep_failed_calls SOURCES failed_calls.c LINK test_sweep_calls LABELS slow)

flashstore_test(sweep_power_cuts SOURCES power_cuts.c disk.c LINK test_sweeps LABELS slow no-tsan)
target_link_options(test_sweep_power_cuts PRIVATE
                    LINKER:--wrap=fsync,--wrap=linkat,--wrap=openat,--wrap=rename)

flashstore_test(sweep_tampering SOURCES tampering.c LINK test_sweeps LABELS slow)

flashstore_simulated_test(sweep_failed_cuda_calls SOURCES failed_cuda_calls.c LINK test_sweep_calls
                          LABELS slow)
if(TARGET test_sweep_failed_cuda_calls)
  target_link_options(test_sweep_failed_cuda_calls PRIVATE LINKER:--wrap=slot_memory_touch)
endif()
