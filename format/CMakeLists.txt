flashstore_part(format SOURCES checksum.c LINK OpenSSL::Crypto flashstore::xxhash)
