/* What users type to say where a store or an authority is. */
#ifndef LIBFLASHSTORE_STORE_LOCATION_H
#define LIBFLASHSTORE_STORE_LOCATION_H

#include "support/error.h"

enum {
    MAX_SPELLINGS = 8
};

typedef enum location_kind {
    LOCATION_DIRECTORY,
    LOCATION_MEMORY,
    LOCATION_ROCKSDB,
    LOCATION_S3,
    LOCATION_CUSTOM /* a name for a plug-in, or an authority's URL, taken as it is */
} location_kind;

/* A directory has several absolute spellings if links lead to it: from the one that was typed to
 * the real one. The authority is asked for each in turn, so a link that the storage puts in a known
 * store's place does not lead to another store's record. A RocksDB database has the same spellings,
 * each after "rocksdb://". Other kinds have one spelling. */
typedef struct location {
    location_kind kind;
    size_t count;
    char *spellings[MAX_SPELLINGS];
} location;

/* Takes a path, which need not exist, or a URL. Free `parsed` after a failure too.
 *
 * It refuses a path that was once a URL, such as s3:/bucket/x or /cwd/s3:/bucket/x. Programs create
 * such folders by mistake, so even an existing one needs file:// or rocksdb:// before it. */
MUST_CHECK flashstore_status location_parse(const char *text, location *parsed);

/* The same for where a store once was: after file:// or rocksdb://, such a path need not exist. */
MUST_CHECK flashstore_status location_parse_name(const char *text, location *parsed);

/* The same without that refusal, for text that the library made, such as a spelling. */
MUST_CHECK flashstore_status location_parse_own(const char *text, location *parsed);

MUST_CHECK flashstore_status location_of_plug_in(const char *name, location *parsed);

void location_free(location *parsed);

static inline const char *location_real(const location *parsed)
{
    return parsed->spellings[parsed->count - 1];
}

/* Returns the real path of a directory or of a database's folder, and NULL for other kinds. */
const char *location_folder(const location *parsed);

/* Whether both have folders, and `inner` is `outer` or lies in it. */
bool location_contains(const location *outer, const location *inner);

#endif
