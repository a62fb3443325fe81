flashstore_part(memory_storage SOURCES memory_storage.c object_table.c)
