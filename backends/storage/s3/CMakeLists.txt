flashstore_part(s3_storage SOURCES s3_url.c without_s3.c)
