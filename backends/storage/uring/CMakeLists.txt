flashstore_part(uring_storage
                SOURCES batch.c directory.c hidden_files.c list.c put.c read.c remove.c ring.c
                        transfer.c uring_storage.c
                LINK flashstore::uring)
