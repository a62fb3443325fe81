/* The authority's record of a store: its keys, and its root. */
#ifndef FORMAT_RECORD_H
#define FORMAT_RECORD_H

#include "format/object.h"
#include "format/page.h"

enum {
    STORE_ID_BYTES = 16,
    KV_SALT_BYTES = 16
};

/* What is fixed when a store is created. Keep it in secret memory. */
typedef struct keyring {
    uint8_t store_id[STORE_ID_BYTES];
    uint8_t authority_id[AUTHORITY_ID_BYTES];
    uint32_t page_bytes;
    secret_key id_key;
    secret_key store_key;
} keyring;

/* Zeroed, it is the root of a store whose first catalog is not yet written. */
typedef struct store_root {
    uint64_t sequence;
    object_reference catalog;
    uint8_t kv_salt[KV_SALT_BYTES]; /* zeros until the KV tier is first cleared */
} store_root;

bool page_bytes_are_valid(uint64_t page_bytes);

MUST_CHECK flashstore_status keyring_generate(keyring *keys, uint32_t page_bytes);

/* In constant time. */
bool keyring_equal(const keyring *a, const keyring *b);

/* The caller wipes `out`. */
void record_encode(encoder *out, const keyring *keys, const store_root *root);

/* FLASHSTORE_UNSUPPORTED for a newer format, and FLASHSTORE_NO_KEY for what is no record. */
MUST_CHECK flashstore_status record_decode(const void *record, size_t size, keyring *keys,
                                           store_root *root);

#endif
