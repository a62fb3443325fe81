/* Seeded pages, with all that a device should make of them. */
#ifndef TESTS_GPU_SUITE_SAMPLE_H
#define TESTS_GPU_SUITE_SAMPLE_H

#include "gpu/batch.h"

typedef struct sample {
    batch_page *pages;
    secret_key *keys;
    uint8_t *plaintext;  /* laid out as the slot is */
    uint8_t *ciphertext; /* with zeros in the gaps */
    uint32_t page_count;
    uint32_t key_count;
    uint32_t slot_bytes;
} sample;

/* Every seventh page is zeros. Pages come grouped by key, and `gap` bytes apart. */
sample sample_create(const uint32_t *lengths, uint32_t page_count, uint32_t key_count,
                     uint32_t gap);

/* Pages of seeded lengths up to `longest`. */
sample sample_create_mixed(uint32_t page_count, uint32_t longest, uint32_t key_count);

void sample_free(sample *self);

/* The id that these bytes have under suite_id_key(), by the portable BLAKE3. */
page_id expected_id(const uint8_t *bytes, uint32_t length);

#endif
