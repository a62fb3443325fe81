flashstore_part(format
                SOURCES catalog.c checksum.c cursor.c key_text.c extents.c kv_pack.c message.c manifest.c move_note.c
                        object.c pack_table.c part.c primitives.c record.c segment.c snapshot_map.c
                        tag_checker.c tail.c
                LINK OpenSSL::Crypto flashstore::xxhash)
