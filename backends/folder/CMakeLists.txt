flashstore_part(folder SOURCES folder.c lifetime.c)
