/* The keyless checksum of an object. Its pages are summed in blocks, and the blocks' sums are then
 * summed, so that a GPU or many cores can share the work. */
#ifndef FORMAT_CHECKSUM_H
#define FORMAT_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    CHECKSUM_BLOCK_BYTES = 64 << 10
};

/* XXH3-128 with no seed, in its canonical (big-endian) form. */
typedef struct checksum {
    uint8_t bytes[16];
} checksum;

checksum checksum_of(const void *data, size_t size);

/* Writes one sum for each block of `data`; the last block may be shorter. */
void checksum_blocks(const uint8_t *data, size_t size, checksum *sums);

#ifdef __cplusplus
}
#endif

#endif
