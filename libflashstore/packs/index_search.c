/* Looks pages up in the index objects, and reads the tables that they point to. */
#include <stdlib.h>

#include "libflashstore/packs/chains.h"
#include "libflashstore/packs/internal.h"
#include "support/array.h"
#include "support/bitmap.h"

enum {
    /* A request costs about as much as reading so many more bytes. An object is read whole once its
     * single blocks have cost as much as that would. */
    REQUEST_BYTES = 128 << 10,
    /* So many blocks of an object are worth reading for a query that may miss. */
    MOST_OPTIONAL_BLOCKS = 64,
    /* Pages that were saved together are in the same packs, so a few of them find the rest. */
    FIRST_SAMPLE = 32,
    SAMPLE_GROWTH = 4,
    MOST_LISTINGS = 4
};

typedef struct block_probe {
    const index_object *object;
    uint32_t block;
    flashstore_status outcome;
} block_probe;

/* One round of lookups, in all the objects. */
typedef struct lookup {
    pack_index *index;
    bool may_miss;
    uint64_t *prefixes;
    size_t prefix_count;
    uint64_t *candidates; /* a bitmap of the packs that may have one of the pages */
    uint32_t pack_count;
    block_probe *probes;
    size_t probe_count;
    size_t probe_capacity;
} lookup;

/* `entries` are some of the object's. Several threads may do this at once. */
static void mark_candidates(const lookup *self, const index_object *object, const uint64_t *entries,
                            size_t count, uint64_t prefix)
{
    for (size_t at = index_entries_find(entries, count, object->header.entry_count, prefix);
         at < count && index_entry_prefix(entries[at]) == prefix; at++) {
        uint32_t position = index_entry_pack(entries[at]);
        uint32_t pack = position < object->header.packs.count ? object->numbers[position] : NO_PACK;
        if (pack < self->pack_count)
            __atomic_fetch_or(&self->candidates[pack / 64], UINT64_C(1) << pack % 64,
                              __ATOMIC_RELAXED);
    }
}

static flashstore_status run_probe(void *context, size_t step, uint32_t worker)
{
    (void)worker;
    const lookup *self = context;
    block_probe *probe = &self->probes[step];
    const index_header *header = &probe->object->header;
    uint64_t entries[INDEX_BLOCK_ENTRIES];
    probe->outcome = index_object_read(self->index, probe->object, probe->block, 1, entries);
    if (probe->outcome != FLASHSTORE_OK)
        return probe->outcome;
    size_t count =
        index_entries_before(header, probe->block + 1) - index_entries_before(header, probe->block);
    for (size_t i = index_entries_find(self->prefixes, self->prefix_count, self->prefix_count,
                                       index_entry_prefix(entries[0]));
         i < self->prefix_count && self->prefixes[i] <= entries[count - 1]; i++)
        mark_candidates(self, probe->object, entries, count, self->prefixes[i]);
    return FLASHSTORE_OK;
}

/* How many of an object's blocks fit in memory, if every object keeps the same share. They are the
 * first, so all keep the same stretch of ids: a sample of every pack's pages. */
static uint32_t blocks_to_keep(const pack_index *index, const index_object *object)
{
    uint64_t total_blocks = 0, most_blocks = index->objects->index_bytes / INDEX_BLOCK_BYTES;
    for (size_t i = 0; i < index->stored_count; i++)
        total_blocks += index->stored[i].header.block_count;
    uint32_t count = object->header.block_count;
    return total_blocks <= most_blocks ? count
                                       : (uint32_t)divide_up(count * most_blocks, total_blocks);
}

/* `wanted` is an empty bitmap of the object's blocks. */
static flashstore_status plan_probes(lookup *self, index_object *object, uint64_t *wanted)
{
    uint32_t count = object->header.block_count, kept = blocks_to_keep(self->index, object);
    for (size_t i = 0; i < self->prefix_count; i++) {
        uint32_t first, end;
        index_blocks_of(&object->header, self->prefixes[i], &first, &end);
        first = (uint32_t)max_u64(first, object->resident_blocks);
        if (first < end)
            bitmap_set_range(wanted, first, end);
    }
    uint64_t wanted_count = bitmap_count(wanted, count);
    bool samples = self->may_miss && kept < count && wanted_count > MOST_OPTIONAL_BLOCKS;
    object->spent_bytes += wanted_count * REQUEST_BYTES;
    if (object->resident_blocks == 0 &&
        (samples || object->spent_bytes >= (uint64_t)kept * INDEX_BLOCK_BYTES))
        TRY(index_object_keep(self->index, object, kept));
    if (object->failure != FLASHSTORE_OK ||
        (self->may_miss && object->resident_blocks > 0 && wanted_count > MOST_OPTIONAL_BLOCKS))
        return FLASHSTORE_OK;
    for (uint64_t block = object->resident_blocks;
         (block = bitmap_next(wanted, block, count)) < count; block++) {
        TRY(ARRAY_RESERVE(self->probes, self->probe_capacity, self->probe_count + 1));
        self->probes[self->probe_count++] =
            (block_probe){.object = object, .block = (uint32_t)block};
    }
    return FLASHSTORE_OK;
}

static bool has_unread_pack(pack_index *index, const index_object *object)
{
    bool has_unread = false;
    pthread_rwlock_rdlock(&index->lock);
    for (size_t i = 0; !has_unread && i < object->header.packs.count; i++) {
        const known_pack *pack =
            object->numbers[i] == NO_PACK ? NULL : &index->packs[object->numbers[i]];
        has_unread = pack && pack->state == TABLE_UNREAD && !pack->listed.is_removed;
    }
    pthread_rwlock_unlock(&index->lock);
    return has_unread;
}

static flashstore_status look_in(lookup *self, index_object *object)
{
    if (object->resident_blocks < object->header.block_count) {
        uint64_t *wanted = calloc(bitmap_words(object->header.block_count), sizeof *wanted);
        flashstore_status status = wanted ? plan_probes(self, object, wanted) : FAIL_NO_MEMORY();
        free(wanted);
        TRY(status);
    }
    size_t count = index_entries_before(&object->header, object->resident_blocks);
    for (size_t i = 0; count > 0 && i < self->prefix_count; i++)
        mark_candidates(self, object, object->entries, count, self->prefixes[i]);
    return FLASHSTORE_OK;
}

static flashstore_status run_probes(lookup *self)
{
    if (self->probe_count == 0)
        return FLASHSTORE_OK;
    TRY(index_entries_sort(&self->prefixes, self->prefix_count));
    flashstore_status status =
        workers_run(self->index->objects->readers, self->probe_count, run_probe, self);
    bool has_spoilt = false;
    for (const block_probe *probe = self->probes; probe < self->probes + self->probe_count;
         probe++) {
        if (spoils_index_object(probe->outcome)) {
            self->index->stored[probe->object - self->index->stored].failure = probe->outcome;
            has_spoilt = true;
        }
    }
    return has_spoilt && spoils_index_object(status) ? FLASHSTORE_OK : status;
}

static bool is_candidate(const void *context, const known_pack *pack, uint32_t number)
{
    const lookup *self = context;
    return pack->state == TABLE_UNREAD && number < self->pack_count &&
           bitmap_has(self->candidates, number);
}

static flashstore_status look_and_read(lookup *self, bool *has_new_loss)
{
    pack_index *index = self->index;
    for (index_object *object = index->stored; object < index->stored + index->stored_count;
         object++)
        if (object->failure == FLASHSTORE_OK && has_unread_pack(index, object))
            TRY(look_in(self, object));
    TRY(run_probes(self));
    if (bitmap_next(self->candidates, 0, self->pack_count) == self->pack_count)
        return FLASHSTORE_OK;
    return pack_index_add_tables(index, &(table_source){.wants = is_candidate, .context = self},
                                 has_new_loss);
}

/* Looks up `count` of the query's pages, evenly spaced. */
static flashstore_status look_up(pack_index *index, const page_query *query, size_t count,
                                 bool *has_new_loss)
{
    lookup self = {.index = index,
                   .may_miss = query->may_miss,
                   .prefixes = calloc(count, sizeof *self.prefixes),
                   .prefix_count = count,
                   .pack_count = pack_index_count(index)};
    self.candidates = calloc(bitmap_words(self.pack_count), sizeof *self.candidates);
    for (size_t i = 0; self.prefixes && i < count; i++)
        self.prefixes[i] = index_prefix_of(query->ids[i * query->count / count]);
    flashstore_status status =
        self.prefixes && self.candidates ? look_and_read(&self, has_new_loss) : FAIL_NO_MEMORY();
    free(self.prefixes);
    free(self.candidates);
    free(self.probes);
    return status;
}

/* Whether an object that has packs has turned out to be of no use. */
static bool has_spoilt_object(const pack_index *index)
{
    for (size_t i = 0; i < index->stored_count; i++)
        if (index->stored[i].failure != FLASHSTORE_OK && index->stored[i].live_entries > 0)
            return true;
    return false;
}

static flashstore_status list_if_worthwhile(pack_index *index, int *listings)
{
    while (*listings < MOST_LISTINGS && (*listings == 0 || index_objects_have_vanished(index)) &&
           pack_index_has_many_uncovered(index, true)) {
        ++*listings;
        flashstore_status status = index_objects_list(index);
        /* The tables can be read without the right to list. */
        if (!spoils_index_object(status))
            TRY(status);
    }
    return FLASHSTORE_OK;
}

static flashstore_status search_once(pack_index *index, page_query *query, bool *has_new_loss)
{
    TRY(pack_index_read_uncovered(index, has_new_loss));
    pack_index_drop_present(index, query);
    bool has_tried_all = index->stored_count == 0;
    for (size_t sample = query->may_miss ? query->count : FIRST_SAMPLE;
         query->count > 0 && !has_tried_all && !has_spoilt_object(index); sample *= SAMPLE_GROWTH) {
        has_tried_all = sample >= query->count;
        TRY(look_up(index, query, min_u64(sample, query->count), has_new_loss));
        pack_index_drop_present(index, query);
    }
    return FLASHSTORE_OK;
}

static flashstore_status search_stored(pack_index *index, page_query *query, bool *has_new_loss)
{
    for (int listings = 0; query->count > 0;) {
        if (has_spoilt_object(index))
            index_objects_assign(index);
        TRY(list_if_worthwhile(index, &listings));
        uint32_t pack_count = pack_index_count(index);
        TRY(search_once(index, query, has_new_loss));
        /* Meanwhile another thread may have followed a collection that moved the pages. */
        if (!has_spoilt_object(index) && pack_count == pack_index_count(index))
            break;
    }
    return FLASHSTORE_OK;
}

static flashstore_status search_pages(pack_index *index, page_query *query, bool *has_new_loss)
{
    uint32_t pack_count = pack_index_count(index);
    bool is_complete = pack_index_is_complete(index);
    pack_index_drop_present(index, query);
    if (query->count == 0 || (is_complete && pack_count == pack_index_count(index)))
        return FLASHSTORE_OK;
    if (query->hints) {
        TRY(pack_index_read_hinted(index, query->hints, has_new_loss));
        pack_index_drop_present(index, query);
    }
    TRY(pack_index_lock_reads(index));
    flashstore_status status = search_stored(index, query, has_new_loss);
    pthread_mutex_unlock(&index->read_lock);
    return status;
}

/* Drops from the query the pages that have a chain, and puts in `missing` what the others lack.
 * Without `lists_absent` it leaves out the pages that are not there at all. */
static flashstore_status list_missing(pack_index *index, page_query *query, bool lists_absent,
                                      page_query *missing)
{
    chain_finder finder = {.index = index, .own = query->own};
    size_t kept = 0;
    missing->count = 0;
    TRY(ARRAY_RESERVE(missing->ids, missing->capacity, query->count));
    for (size_t i = 0; i < query->count; i++) {
        if (chain_exists(&finder, query->ids[i]))
            continue;
        if (lists_absent || finder.missing != query->ids[i])
            missing->ids[missing->count++] = finder.missing;
        query->ids[kept++] = query->ids[i];
    }
    query->count = kept;
    return FLASHSTORE_OK;
}

/* Each round finds at least one more link of the chains, and with hints all of them. */
static flashstore_status search_chains(pack_index *index, page_query *query, page_query *missing,
                                       bool *has_new_loss)
{
    TRY(list_missing(index, query, true, missing));
    for (int round = 0; missing->count > 0 && round <= MAX_CHAIN_LINKS; round++) {
        size_t wanted = missing->count;
        bool was_complete = pack_index_is_complete(index);
        TRY(search_pages(index, missing, has_new_loss));
        bool is_stuck = was_complete || (round > 0 && missing->count == wanted);
        TRY(list_missing(index, query, false, missing));
        if (is_stuck)
            break;
    }
    if (missing->count == 0 || query->may_miss)
        return FLASHSTORE_OK;
    /* A delta whose base is gone may hide from the search a copy that has its own. */
    TRY(pack_index_read_all(index, has_new_loss));
    pack_index_drop_found(index, query);
    return FLASHSTORE_OK;
}

flashstore_status pack_index_search(pack_index *index, page_query *query, bool *has_new_loss)
{
    if (!index->has_forms && !(query->own && query->own->has_deltas))
        return search_pages(index, query, has_new_loss);
    page_query missing = {.hints = query->hints, .may_miss = query->may_miss};
    flashstore_status status = search_chains(index, query, &missing, has_new_loss);
    free((void *)missing.ids);
    return status;
}

static flashstore_status preload(pack_index *index, bool *has_new_loss)
{
    TRY(list_if_worthwhile(index, &(int){0}));
    for (index_object *object = index->stored; object < index->stored + index->stored_count;
         object++)
        if (object->failure == FLASHSTORE_OK && has_unread_pack(index, object))
            TRY(index_object_keep(index, object, blocks_to_keep(index, object)));
    if (has_spoilt_object(index))
        index_objects_assign(index);
    return pack_index_read_uncovered(index, has_new_loss);
}

flashstore_status pack_index_preload(pack_index *index, bool *has_new_loss)
{
    if (pack_index_is_complete(index))
        return FLASHSTORE_OK;
    TRY(pack_index_lock_reads(index));
    flashstore_status status = preload(index, has_new_loss);
    pthread_mutex_unlock(&index->read_lock);
    return status;
}
