flashstore_test(s3_url SOURCES url.c)
