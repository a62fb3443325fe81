/* The catalog: a store's packs and snapshots, in the order of their commits.
 *
 * It is stored as a chain of segments, each listing what follows its parent. A new segment takes in
 * the ones before it that are not at least twice its size, so a chain's length is logarithmic, and
 * so is the number of times that an entry is written. */
#ifndef FORMAT_CATALOG_H
#define FORMAT_CATALOG_H

#include <flashstore/snapshot.h>

#include "format/pack_table.h"

enum {
    COMMIT_ID_BYTES = 16,
    MAX_CATALOG_CHAIN = 64
};

typedef struct catalog_entry {
    flashstore_snapshot_info info; /* its lineage's name is the catalog's own copy */
    uint8_t commit_id[COMMIT_ID_BYTES];
    object_reference manifest;
} catalog_entry;

typedef struct catalog_segment {
    object_reference reference;
    size_t pack_end; /* how many it lists, with the segments before it */
    size_t entry_end;
} catalog_segment;

/* Zeroed, it is empty. Packs and entries past the last segment's ends are not yet committed. */
typedef struct catalog {
    pack_summary *packs;
    size_t pack_count;
    size_t pack_capacity;
    catalog_entry *entries;
    size_t entry_count;
    size_t entry_capacity;
    catalog_segment segments[MAX_CATALOG_CHAIN];
    size_t segment_count;
} catalog;

/* Orders by lineage, and then by generation. */
int snapshot_info_compare(const flashstore_snapshot_info *a, const flashstore_snapshot_info *b);

void catalog_free(catalog *list);

/* Keeps the first `segment_count` segments, and only what they list. */
void catalog_truncate(catalog *list, size_t segment_count);

MUST_CHECK flashstore_status catalog_add_pack(catalog *list, const pack_summary *pack);
MUST_CHECK flashstore_status catalog_add_entry(catalog *list, const catalog_entry *entry);

/* `generation` may be FLASHSTORE_LATEST. NULL if there is none. */
const catalog_entry *catalog_find(const catalog *list, const char *lineage, uint64_t generation);

const catalog_entry *catalog_find_commit(const catalog *list, const uint8_t *commit_id);

/* How many segments should stay below one with all that is not yet committed. */
size_t catalog_segments_to_keep(const catalog *list);

/* Encodes a segment with all that the first `kept` do not list. */
void catalog_encode_segment(encoder *out, const catalog *list, size_t kept);

/* Records that the segment on top of the first `kept` lists all the rest. */
void catalog_set_head(catalog *list, size_t kept, const object_reference *segment);

/* Reads the start of a segment. */
object_reference catalog_decode_parent(decoder *in);

/* Reads the rest, on top of the catalog's last segment, which is its parent. On a failure the
 * catalog is as it was. */
MUST_CHECK flashstore_status catalog_apply(decoder *in, catalog *list,
                                           const object_reference *segment);

#endif
