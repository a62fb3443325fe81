flashstore_part(gpu_host
                SOURCES blake3_avx2.c blake3_avx512.c blake3_lanes.c host_device.c mover.c
                        page_cipher.c page_hasher.c steps.c workbench.c
                LINK OpenSSL::Crypto)
