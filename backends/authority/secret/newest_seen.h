/* What this host remembers of a wrapped record: a small file that names the newest swap it has
 * seen. It holds no key. A host that cannot keep it only loses its defence against a rollback, so
 * nothing here fails, and nothing is synced. */
#ifndef BACKENDS_AUTHORITY_SECRET_NEWEST_SEEN_H
#define BACKENDS_AUTHORITY_SECRET_NEWEST_SEEN_H

#include <stdbool.h>
#include <stdint.h>

/* Zeroed, nothing is remembered. */
typedef struct newest_seen {
    uint64_t origin;
    uint64_t count;
    uint64_t version;
    bool is_blank; /* the store had never held a snapshot */
} newest_seen;

newest_seen newest_seen_load(const char *path);

/* Replaces the file whole, and creates its folder if need be. `path` is absolute. */
void newest_seen_store(const char *path, const newest_seen *seen);

#endif
