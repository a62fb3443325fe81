flashstore_part(format
                SOURCES catalog.c checksum.c cursor.c extents.c hex.c index_object.c key_text.c
                        kv_pack.c labels.c manifest.c message.c move_note.c note.c object.c short_ids.c
                        pack_table.c part.c primitives.c
                        record.c segment.c snapshot_map.c split_files.c tag_checker.c tail.c
                        wrapped_record.c
                LINK OpenSSL::Crypto flashstore::xxhash)
