/* A record that is sealed under a user's secret, so that it can lie in the untrusted storage. */
#ifndef FORMAT_WRAPPED_RECORD_H
#define FORMAT_WRAPPED_RECORD_H

#include <flashstore/sys/authority.h>

#include "format/object.h"
#include "format/page.h"

#define WRAPPED_RECORD_FOLDER "keys/"

enum {
    REMEMBERED_SWAPS = 256,
    WRAPPED_RECORD_MAX_BYTES = FLASHSTORE_MAX_RECORD_BYTES + 8 * REMEMBERED_SWAPS + 128,
    /* So much of an object's name depends on the record's name alone, and not on the secret. */
    WRAPPED_NAME_PREFIX_BYTES = sizeof WRAPPED_RECORD_FOLDER - 1 + 16
};

/* The swaps that led to a record. Zeroed, it stands for no record. */
typedef struct swap_history {
    uint64_t origin; /* drawn for the first record, and kept by those that follow it */
    uint64_t count;  /* rises with each swap */
    uint16_t known;
    uint64_t versions[REMEMBERED_SWAPS]; /* random and never 0, from the newest back */
} swap_history;

/* Adds a swap, with a new version. */
MUST_CHECK flashstore_status swap_history_advance(swap_history *history);

/* The version that the swap of that count wrote, or 0 if the history does not say. */
uint64_t swap_history_version_at(const swap_history *history, uint64_t count);

/* In these, `secret` is the SHA-256 of the user's secret, and `name` is the record's. */
MUST_CHECK flashstore_status wrapped_record_name(const secret_key *secret, const char *name,
                                                 object_name *object);

/* The caller wipes and frees `out`, after a failure too. */
MUST_CHECK flashstore_status wrapped_record_seal(const secret_key *secret, const char *name,
                                                 const swap_history *history, const void *record,
                                                 size_t size, encoder *out);

/* Decrypts `bytes` in place, and leaves `record` on the record among them. FLASHSTORE_DAMAGED
 * unless they were sealed under this secret and name; FLASHSTORE_UNSUPPORTED for a newer format. */
MUST_CHECK flashstore_status wrapped_record_open(const secret_key *secret, const char *name,
                                                 uint8_t *bytes, size_t size, swap_history *history,
                                                 decoder *record);

#endif
