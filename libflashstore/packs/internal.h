/* The pack index's state, which the files of this folder share. */
#ifndef LIBFLASHSTORE_PACKS_INTERNAL_H
#define LIBFLASHSTORE_PACKS_INTERNAL_H

#include <pthread.h>

#include "format/index_object.h"
#include "libflashstore/packs/index.h"

typedef enum table_state {
    TABLE_UNREAD,
    TABLE_BEING_READ,
    TABLE_READ,
    TABLE_LOST
} table_state;

typedef struct known_pack {
    catalog_pack listed;
    table_state state;
    bool is_covered; /* by an index object that can be used */
} known_pack;

/* As a pack's number: it is retired, unknown, or another index object's. */
#define NO_PACK UINT32_MAX

/* As an index object's failure: a new object has taken it in. */
#define INDEX_OBJECT_MERGED FLASHSTORE_EXISTS

/* An index object that a listing has shown. */
typedef struct index_object {
    listed_object listed;
    flashstore_status failure; /* why it is not used, or FLASHSTORE_OK */
    index_header header;
    uint32_t *numbers;     /* of its packs in the index */
    uint64_t live_entries; /* the pages of those packs */
    bool is_newer;         /* than the catalog, so it may name packs that the index lacks */
    uint64_t *entries;     /* of its first `resident_blocks`, opened */
    uint32_t resident_blocks;
    uint64_t spent_bytes; /* what reading single blocks has cost so far */
} index_object;

struct pack_index {
    atomic_uint holders;
    const sealed_storage *objects;

    atomic_bool has_forms;

    /* These two belong to pack_index_follow(). */
    catalog_version version;
    bool is_at_version; /* so the packs that were added since are all that it lacks */

    /* Held across I/O by whoever reads tables, so that none is read twice. It comes before `lock`.
     */
    pthread_mutex_t read_lock;
    index_object *stored; /* under that lock; by falling count of live entries */
    size_t stored_count;
    size_t stored_capacity;
    bool last_step_listed; /* see INDEX_ONE_REQUEST */

    /* Guards what follows, and is never held across I/O. A table is put into `tables` under the
     * lock for reading, since the set allows that beside lookups. */
    pthread_rwlock_t lock;
    uint64_t sequence; /* of the catalog */
    table_set tables;
    known_pack *packs; /* by number, as many as `tables` has */
    size_t pack_capacity;
    size_t unread_count; /* of the packs that are not retired, as is the next */
    size_t lost_count;
    kept_error loss;
};

/* Takes out of the query the pages that are in a table that has been read, with or without their
 * bases. */
void pack_index_drop_present(pack_index *index, page_query *query);

/* Takes `read_lock`, unless this thread is cancelled first. */
MUST_CHECK flashstore_status pack_index_lock_reads(pack_index *index);

/* Brings the two counts up to date. Hold `lock` for writing. */
void pack_index_recount(pack_index *index);

/* Which tables to add to the index, and where they come from. */
typedef struct table_source {
    /* Called under the lock, for each pack that is not retired and whose table is unread or lost.
     */
    bool (*wants)(const void *context, const known_pack *pack, uint32_t number);
    /* Optional: fills a table from memory. Otherwise it is read from the storage. */
    void (*copy)(const void *context, pack_table *table);
    const void *context;
} table_source;

/* Hold `read_lock`, unless the source copies. It never clears `*has_new_loss`. */
MUST_CHECK flashstore_status pack_index_add_tables(pack_index *index, const table_source *source,
                                                   bool *has_new_loss);

/* Reads the tables that no index object covers. Hold `read_lock`. */
MUST_CHECK flashstore_status pack_index_read_uncovered(pack_index *index, bool *has_new_loss);

/* Whether the packs that no index object covers are too many to read their tables one by one. With
 * `only_unread` it counts only those whose tables are unread. */
bool pack_index_has_many_uncovered(pack_index *index, bool only_unread);

/* Whether all the packs together are too few for that. */
bool pack_index_is_small(pack_index *index);

/* The caller of each of the following holds `read_lock`. */

/* Lists the index objects, reads the headers of the new ones, and assigns the packs. */
MUST_CHECK flashstore_status index_objects_list(pack_index *index);

/* Gives each pack to the object with the most live entries that names it and can be used. */
void index_objects_assign(pack_index *index);

/* Whether an object was gone when it was read. It has then been merged into a new one. */
bool index_objects_have_vanished(const pack_index *index);

/* Takes an object that has its header, after a failure too. */
MUST_CHECK flashstore_status index_objects_add(pack_index *index, index_object *object);

/* Reads and opens some blocks of an object. Several threads may do this at once. */
MUST_CHECK flashstore_status index_object_read(const pack_index *index, const index_object *object,
                                               uint32_t first_block, uint32_t block_count,
                                               uint64_t *entries);

/* Brings so many of its first blocks into memory. If the object cannot be read, it gets a `failure`
 * and this succeeds. */
MUST_CHECK flashstore_status index_object_keep(const pack_index *index, index_object *object,
                                               uint32_t block_count);

/* Whether a failure to read an index object only means that it is of no use. */
static inline bool spoils_index_object(flashstore_status status)
{
    return status != FLASHSTORE_OK && status != FLASHSTORE_CANCELLED &&
           status != FLASHSTORE_NO_MEMORY;
}

static inline bool index_object_is_garbage(const index_object *object)
{
    return object->failure == FLASHSTORE_DAMAGED || object->failure == INDEX_OBJECT_MERGED;
}

void index_object_free(index_object *object);

#endif
