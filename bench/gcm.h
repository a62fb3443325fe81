/* OpenSSL's AES-256-GCM, for the peers that encrypt on the CPU. Thread-safe. */
#ifndef BENCH_GCM_H
#define BENCH_GCM_H

#include <stddef.h>
#include <stdint.h>

/* In place. */
void gcm_seal(const uint8_t key[32], const uint8_t nonce[12], uint8_t *bytes, size_t size,
              uint8_t tag[16]);

/* Ends the process unless the tag holds. */
void gcm_open(const uint8_t key[32], const uint8_t nonce[12], const uint8_t *sealed, size_t size,
              const uint8_t tag[16], uint8_t *plain);

#endif
