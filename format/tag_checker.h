/* Checks sealed pages against their tags without decrypting them, so that moving ciphertext never
 * passes rot on, and never shows plaintext to the CPU. For one thread at a time. */
#ifndef FORMAT_TAG_CHECKER_H
#define FORMAT_TAG_CHECKER_H

#include "format/pack_table.h"

typedef struct tag_checker tag_checker;

MUST_CHECK flashstore_status tag_checker_create(tag_checker **created);

/* NULL is fine. */
void tag_checker_free(tag_checker *self);

/* Sets `*holds`. It is quickest for runs of pages with one length and the same `key` pointer, whose
 * bytes may change only after tag_checker_forget_key(). */
MUST_CHECK flashstore_status tag_checker_check(tag_checker *self, const secret_key *key,
                                               const pack_entry *entry, const uint8_t *ciphertext,
                                               bool *holds);

void tag_checker_forget_key(tag_checker *self);

#endif
