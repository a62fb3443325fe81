flashstore_part(support SOURCES array.c error.c secret.c thread.c workers.c)
