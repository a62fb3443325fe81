flashstore_part(secret_authority SOURCES newest_seen.c secret_source.c)
