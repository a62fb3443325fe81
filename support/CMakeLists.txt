flashstore_part(support SOURCES array.c bell.c bitmap.c clock.c error.c secret.c thread.c workers.c)
