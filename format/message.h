/* Messages: pages that were sealed before anybody here could hash their plaintext. */
#ifndef FORMAT_MESSAGE_H
#define FORMAT_MESSAGE_H

#include "format/pack_table.h"

enum {
    MESSAGE_NONCE_ID_BYTES = 16 /* the start of an id, which its key and nonce alone decide */
};

/* Sets the entry's id, from its nonce and its tag. It is the same in every store. */
MUST_CHECK flashstore_status message_set_id(pack_entry *entry, const secret_key *key);

#endif
