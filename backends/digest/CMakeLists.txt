flashstore_part(digest SOURCES digest.c LINK OpenSSL::Crypto)
