add_executable(flashstore_bench
  benchmark.c fatal.c main.c options.c parallel.c process.c raw_uring.c row.c scratch.c state.c
  checkpoint/checkpoint.c checkpoint/files.c checkpoint/instant_storage.c checkpoint/memory.c
  checkpoint/regions.c checkpoint/ring.c checkpoint/trial.c
  platform/host.c)
if(FLASHSTORE_HAVE_CUDA)
  target_sources(flashstore_bench PRIVATE platform/gpu.cu)
else()
  target_sources(flashstore_bench PRIVATE platform/no_gpu.c)
endif()
target_include_directories(flashstore_bench PRIVATE .)
target_link_libraries(flashstore_bench PRIVATE
                      flashstore::flashstore flashstore::jansson flashstore::uring Threads::Threads)
set_target_properties(flashstore_bench PROPERTIES OUTPUT_NAME flashstore-bench)
