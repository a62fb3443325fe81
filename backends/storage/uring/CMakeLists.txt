flashstore_part(uring_storage
                SOURCES batch.c copy.c directory.c hidden_files.c list.c mapping.c put.c read.c
                        remove.c ring.c spares.c stream_copy.c transfer.c uring_storage.c
                        versions.c
                LINK flashstore::uring)
