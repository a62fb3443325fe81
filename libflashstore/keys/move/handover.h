/* The swaps that take a record from one authority to another:
 *
 *     1. the new one awaits it;  2. the old one freezes it;  3. the new one gets it;
 *     4. the old one drops the keys.
 *
 * Each step follows from what the two hold, so any process can carry on. */
#ifndef LIBFLASHSTORE_KEYS_MOVE_HANDOVER_H
#define LIBFLASHSTORE_KEYS_MOVE_HANDOVER_H

#include "libflashstore/keys/move/party.h"

MUST_CHECK flashstore_status hand_over(party *from, party *to, const char *name, bool redirect);

#endif
