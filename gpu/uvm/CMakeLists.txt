flashstore_part(gpu_uvm
                SOURCES ciphertext_reader.c dirty_list.c driver.c managed_ranges.c write_tracker.c)
