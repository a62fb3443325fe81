flashstore_part(local_authority
                SOURCES local_authority.c private_file.c record_file.c record_folder.c)
