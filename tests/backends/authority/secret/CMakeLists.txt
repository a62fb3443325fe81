flashstore_test(authority_secret SOURCES swaps.c LINK test_backends)
flashstore_pytest(secret_authority .)
set_property(TEST secret_authority APPEND PROPERTY ENVIRONMENT
             FLASHSTORE_HAVE_S3=$<BOOL:${FLASHSTORE_HAVE_S3}>)
