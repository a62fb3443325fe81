/* Keeping reads away from standbys that answer them from a copy, which may lag. */
#ifndef BACKENDS_AUTHORITY_VAULT_ACTIVE_NODE_H
#define BACKENDS_AUTHORITY_VAULT_ACTIVE_NODE_H

#include "backends/authority/vault/link.h"

/* Turns the link to the active node, unless its node is that or forwards all to it. Sets
 * `*stands_alone` if there is no need ever to ask again. */
MUST_CHECK flashstore_status vault_find_active_node(vault_link *link, bool *stands_alone);

#endif
