flashstore_part(storage SOURCES blocking_storage.c request.c request_pool.c)

add_subdirectory(memory)
add_subdirectory(uring)
add_subdirectory(s3)
add_subdirectory(rocksdb)
add_subdirectory(conformance)
