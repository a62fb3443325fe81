flashstore_part(gpu_host
                SOURCES blake3_avx2.c blake3_avx512.c blake3_lanes.c blake3_neon.c codec.c
                        codec_avx2.c coder.c host_device.c mover.c page_hasher.c scratch.c steps.c
                LINK OpenSSL::Crypto)

# To watch their scopes, AddressSanitizer would keep the vectors in memory, and hash six times slower.
if(FLASHSTORE_SANITIZE MATCHES address)
  set_source_files_properties(blake3_avx2.c blake3_avx512.c PROPERTIES
                              COMPILE_OPTIONS -fno-sanitize-address-use-after-scope)
endif()
