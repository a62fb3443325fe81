#include "tests/gpu/suite/sample.h"

#include "gpu/host/page_hasher.h"
#include "support/array.h"
#include "tests/gpu/reference.h"
#include "tests/gpu/suite/device_suite.h"
#include "tests/harness/harness.h"

secret_key suite_id_key(void)
{
    return seeded_key(0x1d);
}

page_id expected_id(const uint8_t *bytes, uint32_t length)
{
    static page_hasher hasher;
    static page_id id;
    secret_key key = suite_id_key();
    page_hasher_init(&hasher, &key, &blake3_portable);
    page_hasher_add(&hasher, bytes, length, &id);
    page_hasher_finish(&hasher);
    return id;
}

sample sample_create(const uint32_t *lengths, uint32_t page_count, uint32_t key_count, uint32_t gap)
{
    static uint64_t seed;
    sample self = {.page_count = page_count, .key_count = key_count};
    self.keys = (secret_key *)seeded_bytes(key_count * sizeof(secret_key), seeded_next(&seed));
    self.pages = calloc(page_count, sizeof(batch_page));
    require(self.pages);
    for (uint32_t i = 0; i < page_count; i++) {
        self.pages[i] = (batch_page){.offset = self.slot_bytes + gap,
                                     .length = lengths[i],
                                     .key = i * key_count / page_count};
        self.slot_bytes += gap + (uint32_t)round_up(lengths[i], PAGE_ALIGNMENT);
    }

    self.plaintext = calloc(self.slot_bytes + 1, 1);
    self.ciphertext = calloc(self.slot_bytes + 1, 1);
    require(self.plaintext && self.ciphertext);
    for (uint32_t i = 0; i < page_count; i++) {
        batch_page *page = &self.pages[i];
        uint8_t *bytes = self.plaintext + page->offset;
        if (i % 7 != 6)
            seeded_fill(bytes, page->length, seeded_next(&seed));
        seeded_fill(page->nonce, NONCE_BYTES, seeded_next(&seed));
        page->id = expected_id(bytes, page->length);
        reference_seal(&self.keys[page->key], page, bytes, self.ciphertext + page->offset);
    }
    return self;
}

sample sample_create_mixed(uint32_t page_count, uint32_t longest, uint32_t key_count)
{
    uint32_t *lengths = calloc(page_count, sizeof *lengths);
    require(lengths);
    uint64_t seed = longest;
    for (uint32_t i = 0; i < page_count; i++)
        lengths[i] = 1 + (uint32_t)seeded_below(&seed, longest);
    sample self = sample_create(lengths, page_count, key_count, 0);
    free(lengths);
    return self;
}

void sample_free(sample *self)
{
    free(self->pages);
    free(self->keys);
    free(self->plaintext);
    free(self->ciphertext);
}
