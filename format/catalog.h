/* The catalog: a store's packs and snapshots, in the order of their commits.
 *
 * It is stored as a chain of segments (segment.h), each of which adds to its parent's lists and
 * removes from them. What is removed keeps its position, flagged, until the segment that added it
 * and the one that removed it are merged. */
#ifndef FORMAT_CATALOG_H
#define FORMAT_CATALOG_H

#include <flashstore/snapshot.h>

#include "format/pack_table.h"
#include "format/record.h"

enum {
    MAX_CATALOG_CHAIN = 64,
    REMEMBERED_COMMITS = 256
};

typedef struct random_id {
    uint8_t bytes[16];
} random_id;

typedef struct catalog_pack {
    pack_summary summary;
    bool is_early; /* a copy committed the pack ahead of its snapshot */
    bool is_removed;
} catalog_pack;

/* One process's share of a snapshot. */
typedef struct catalog_rank {
    uint64_t region_count;
    uint64_t logical_bytes;
    object_reference manifest;
} catalog_rank;

/* An entry with no ranks is not a snapshot. It only keeps a lineage's last generation from being
 * used again. */
typedef struct catalog_entry {
    flashstore_snapshot_info info;
    random_id id; /* a copy of the snapshot in another store has it too */
    /* The authority that numbered this and every earlier generation of the lineage, here or in the
     * store that they were copied from; zeros if no single one did. */
    uint8_t numbered_by[AUTHORITY_ID_BYTES];
    const catalog_rank *ranks;
    bool is_removed;
} catalog_entry;

/* The fields that every segment stores whole, replacing its parent's. */
typedef struct catalog_state {
    uint64_t sequence; /* of the root that refers to it */
    int64_t time_ns;
    uint64_t fence; /* no commit may add an object with a lower sequence */
    uint64_t next_fence;
    int64_t next_fence_time_ns; /* when `next_fence` was noted; 0 if it never was */
    random_id collection;       /* new in each commit after which objects are deleted */
    random_id repair;           /* new in each repair */
    uint8_t kv_salt[KV_SALT_BYTES];
} catalog_state;

typedef struct catalog_removal {
    uint32_t position;
    bool is_pack;
} catalog_removal;

typedef struct catalog_commit {
    uint64_t sequence;
    random_id id;
} catalog_commit;

typedef struct catalog_counts {
    size_t packs, entries, removals, commits;
} catalog_counts;

typedef struct catalog_segment {
    object_reference reference;
    catalog_state state;
    catalog_counts ends; /* the lists' lengths up to the end of this segment */
} catalog_segment;

/* A zeroed catalog is empty. `state`, and the items past the last segment's `ends`, may be
 * uncommitted changes. */
typedef struct catalog {
    catalog_state state;
    catalog_pack *packs;
    catalog_entry *entries;
    catalog_removal *removals;
    catalog_commit *commits;
    catalog_counts count, capacity;
    catalog_segment segments[MAX_CATALOG_CHAIN];
    size_t segment_count;
} catalog;

void catalog_rank_encode(encoder *out, const catalog_rank *rank);
catalog_rank catalog_rank_decode(decoder *in);

/* Orders by lineage, and then by generation. */
int snapshot_info_compare(const flashstore_snapshot_info *a, const flashstore_snapshot_info *b);

/* Returns one allocation from malloc(), or NULL. It has `lead_bytes` for the caller, a multiple of
 * 8, and then copies of the lineage's name and of the labels. `info` is pointed to those. */
void *snapshot_info_detach(flashstore_snapshot_info *info, size_t lead_bytes);

static inline bool random_id_equal(const random_id *a, const random_id *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static inline bool entry_is_snapshot(const catalog_entry *entry)
{
    return !entry->is_removed && entry->info.rank_count > 0;
}

void catalog_free(catalog *list);

/* Returns the last of the first `count` segments, or zeros if `count` is 0. */
catalog_segment catalog_top(const catalog *list, size_t count);

/* Keeps the first `segment_count` segments, and undoes all that came after. */
void catalog_truncate(catalog *list, size_t segment_count);

/* Updates `copy`, which is empty or an earlier copy, to match `list`. `list` must have no
 * uncommitted changes. */
MUST_CHECK flashstore_status catalog_copy(catalog *copy, const catalog *list);

MUST_CHECK flashstore_status catalog_add_pack(catalog *list, const pack_summary *pack,
                                              bool is_early);

/* Copies the entry's name, labels and ranks, and adds the ranks' figures up. Entries may move. */
MUST_CHECK flashstore_status catalog_add_entry(catalog *list, const catalog_entry *entry);

/* Adds the entry in place of any of its generation, and moves the lineage's later entries after it
 * so that they stay in order. */
MUST_CHECK flashstore_status catalog_put_in_order(catalog *list, const catalog_entry *entry);

MUST_CHECK flashstore_status catalog_add_commit(catalog *list, const catalog_commit *commit);

/* Removes a pack or an entry, which must not have been removed already. */
MUST_CHECK flashstore_status catalog_remove(catalog *list, catalog_removal removal);

/* Adds a snapshot. It keeps its generation if that number cannot have meant another snapshot in
 * this store. Otherwise, or if the generation is 0, `entry` is given the lineage's next. */
MUST_CHECK flashstore_status catalog_add_snapshot(catalog *list, catalog_entry *entry);

/* Removes the snapshot at `position`, so that its generation is never used again. */
MUST_CHECK flashstore_status catalog_forget(catalog *list, size_t position);

/* Returns the highest generation that the lineage has ever had, or 0. */
uint64_t catalog_last_generation(const catalog *list, const char *lineage);

/* These three find a snapshot, or return NULL. `generation` may be FLASHSTORE_LATEST. With a NULL
 * `lineage`, catalog_find_id() searches every lineage. */
const catalog_entry *catalog_find(const catalog *list, const char *lineage, uint64_t generation);
const catalog_entry *catalog_find_id(const catalog *list, const char *lineage, const random_id *id);
const catalog_entry *catalog_find_manifest(const catalog *list, uint32_t rank,
                                           const object_reference *manifest);

/* Whether the id is that of one of the catalog's packs, its segments, or its snapshots' own
 * manifests. */
bool catalog_refers_to(const catalog *list, object_kind kind, const object_id *id);

typedef struct listed_rank {
    const catalog_entry *entry;
    uint32_t rank;
} listed_rank;

static inline const object_reference *listed_rank_manifest(const listed_rank *listed)
{
    return &listed->entry->ranks[listed->rank].manifest;
}

/* Every rank of every snapshot, by lineage, rank and generation, so that each tends to follow its
 * parent. The caller frees `*ranks`. */
MUST_CHECK flashstore_status catalog_list_ranks(const catalog *list, listed_rank **ranks,
                                                size_t *count);

/* The id of the commit that made that sequence, or NULL if it is not remembered. */
const random_id *catalog_commit_at(const catalog *list, uint64_t sequence);

/* Identifies a state of the catalog, for catalog_extends(). The struct has no padding. */
typedef struct catalog_version {
    random_id collection;
    uint64_t pack_count;
    object_id last_pack;
} catalog_version;

catalog_version catalog_version_of(const catalog *list);

/* Whether no object has been deleted since `version`, and its packs are still in the same
 * positions. */
bool catalog_extends(const catalog *list, const catalog_version *version);

/* Counts the leading items that belong to the same rank of the same lineage. */
size_t listed_ranks_run(const listed_rank *ranks, size_t count);

#endif
