flashstore_part(support SOURCES array.c bitmap.c error.c secret.c thread.c workers.c)
