flashstore_part(http SOURCES url.c)
