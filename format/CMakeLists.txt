flashstore_part(format
                SOURCES catalog.c checksum.c cursor.c kv_pack.c manifest.c object.c pack_table.c primitives.c
                        move_note.c record.c snapshot_map.c tail.c
                LINK OpenSSL::Crypto flashstore::xxhash)
