flashstore_part(gpu SOURCES batch_arrays.c batch_check.c slot_memory.c)
add_subdirectory(host)
add_subdirectory(cuda)
