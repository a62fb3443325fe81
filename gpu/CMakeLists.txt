flashstore_part(gpu SOURCES batch_arrays.c batch_check.c slot_memory.c)
flashstore_part(gpu_confidential SOURCES cuda/confidential.c LINK ${CMAKE_DL_LIBS})
add_subdirectory(host)
add_subdirectory(cuda)
