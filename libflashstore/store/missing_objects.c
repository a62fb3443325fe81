#include "libflashstore/store/missing_objects.h"

#include <stdlib.h>

#include "libflashstore/pipeline/transfer.h"
#include "libflashstore/store/damage.h"
#include "libflashstore/store/internal.h"
#include "libflashstore/store/root.h"
#include "support/array.h"
#include "support/bitmap.h"

enum {
    /* Rough costs. One read takes as long as listing LISTED_PER_READ objects, and listing one
     * object as long as LOOKUPS_PER_LISTED lookups in the index. S3 charges a request for
     * LISTED_PER_S3_REQUEST objects. */
    LISTED_PER_READ = 16,
    LISTED_PER_S3_REQUEST = 1000,
    LOOKUPS_PER_LISTED = 64,
    READS_AT_ONCE = 64
};

typedef struct expected_object {
    object_reference reference;
    bool is_listed; /* the catalog listed it, so gc may have deleted it since */
    bool is_lost;
} expected_object;

typedef struct search {
    flashstore *store;
    object_kind kind;
    expected_object *objects;
    size_t count;
    size_t capacity;
    size_t stored_count; /* about how many a listing would report */
    bool skips_packs;
} search;

typedef struct probe {
    transfer read;
    flashstore_piece piece;
    uint8_t last_byte;
} probe;

static flashstore_status expect(search *self, const object_reference *reference, bool is_listed)
{
    TRY(ARRAY_RESERVE(self->objects, self->capacity, self->count + 1));
    if (!reference_is_null(reference) && !store_suspects(self->store, &reference->id))
        self->objects[self->count++] = (expected_object){*reference, .is_listed = is_listed};
    return FLASHSTORE_OK;
}

static bool listing_is_cheaper(const search *self, size_t count)
{
    if (self->store->is_in_s3)
        return count > 0 && count * LISTED_PER_S3_REQUEST >= self->stored_count;
    return self->kind == OBJECT_PACK && count > 1 && count * LISTED_PER_READ >= self->stored_count;
}

/* Expects all of the index's packs, unless telling which the snapshot uses is quicker. */
static flashstore_status expect_packs(search *self, pack_index *index, const table_set *own,
                                      const snapshot_map *map)
{
    uint32_t count = pack_index_count(index);
    self->stored_count = count;
    uint64_t *used = calloc(bitmap_words(count), sizeof *used);
    if (!used)
        return FAIL_NO_MEMORY();
    flashstore_status status = FLASHSTORE_OK;
    if ((uint64_t)count * LOOKUPS_PER_LISTED > map->page_count) {
        status = pack_index_mark_used(index, map, EVERY_PAGE, own, used, count);
        uint64_t used_count = bitmap_count(used, count);
        self->skips_packs =
            used_count < count &&
            !(self->store->is_in_s3 && listing_is_cheaper(self, self->count + used_count));
    }
    if (!self->skips_packs)
        bitmap_set_range(used, 0, count);
    for (uint64_t pack = 0;
         status == FLASHSTORE_OK && (pack = bitmap_next(used, pack, count)) < count; pack++) {
        catalog_pack listed = pack_index_pack(index, (uint32_t)pack).listed;
        if (!listed.is_removed)
            status = expect(self, &listed.summary.reference, true);
    }
    free(used);
    return status;
}

static flashstore_status expect_manifests(search *self, const manifest_chain *chain,
                                          const object_reference *manifest)
{
    const catalog *list = &self->store->state->catalog;
    store_lock(self->store);
    for (size_t i = 0; self->store->is_in_s3 && i < list->count.entries; i++)
        self->stored_count += list->entries[i].info.rank_count;
    store_unlock(self->store);
    for (uint32_t i = 0; i < chain->length; i++)
        TRY(expect(self, &chain->links[i], false));
    return expect(self, manifest, false);
}

/* A refresh checks the newest segment. The storage may still hold a segment for every commit. */
static flashstore_status expect_segments(search *self)
{
    const catalog *list = &self->store->state->catalog;
    flashstore_status status = FLASHSTORE_OK;
    store_lock(self->store);
    self->stored_count = CATALOG_COPIES * self->store->state->root.sequence;
    for (size_t i = 0; status == FLASHSTORE_OK && i + 1 < list->segment_count; i++)
        status = expect(self, &list->segments[i].reference, true);
    store_unlock(self->store);
    return status;
}

static flashstore_status list_objects(search *self)
{
    object_list listed = {0};
    flashstore_status status = storage_list(&self->store->storage, self->kind, &listed);
    for (size_t i = 0; status == FLASHSTORE_OK && i < self->count; i++) {
        const object_reference *wanted = &self->objects[i].reference;
        object_name name = object_name_of(self->kind, &wanted->id, 0);
        const listed_object *found = object_list_find(&listed, &name);
        self->objects[i].is_lost = !found || found->size < reference_object_bytes(wanted);
    }
    free(listed.objects);
    return status;
}

static void start_probe(transfer_queue *queue, probe *idle, object_kind kind,
                        expected_object *object)
{
    *idle = (probe){.read = {.request = {.pieces = &idle->piece, .piece_count = 1, .owner = object},
                             .name = object_name_of(kind, &object->reference.id, 0)},
                    .piece = {reference_object_bytes(&object->reference) - 1, &idle->last_byte, 1}};
    transfer_start(queue, queue->storage->read, &idle->read);
}

/* Reads the last byte of each object. An I/O error does not count as a loss. */
static flashstore_status probe_objects(search *self)
{
    size_t next = 0;
    probe probes[READS_AT_ONCE];
    transfer_queue queue;
    transfer_queue_init(&queue, &self->store->storage);
    for (size_t i = 0; i < READS_AT_ONCE && next < self->count; i++)
        start_probe(&queue, &probes[i], self->kind, &self->objects[next++]);
    kept_error failure = {0};
    flashstore_status outcome;
    for (transfer *ended; (ended = transfer_collect(&queue, true, &outcome));) {
        bool is_lost = outcome == FLASHSTORE_NOT_FOUND || outcome == FLASHSTORE_DAMAGED;
        ((expected_object *)ended->request.owner)->is_lost = is_lost;
        if (outcome != FLASHSTORE_IO)
            error_keep(&failure, is_lost ? FLASHSTORE_OK : outcome);
        if (failure.status == FLASHSTORE_OK && next < self->count)
            start_probe(&queue, (probe *)ended, self->kind, &self->objects[next++]);
    }
    transfer_queue_free(&queue);
    return error_raise(&failure);
}

static flashstore_status check_kind(search *self, pack_index *index, const table_set *own,
                                    const resolved_snapshot *snapshot,
                                    const object_reference *manifest)
{
    if (self->kind == OBJECT_PACK) {
        for (size_t i = 0; i < own->pack_count; i++)
            TRY(expect(self, &own->packs[i]->summary.reference, false));
        TRY(expect_packs(self, index, own, &snapshot->map));
    } else if (self->kind == OBJECT_MANIFEST) {
        TRY(expect_manifests(self, &snapshot->chain, manifest));
    } else {
        TRY(expect_segments(self));
    }
    return listing_is_cheaper(self, self->count) ? list_objects(self) : probe_objects(self);
}

static flashstore_status end_search(search *self, flashstore_status status)
{
    flashstore *store = self->store;
    for (size_t i = 0; status == FLASHSTORE_OK && i < self->count; i++) {
        const expected_object *each = &self->objects[i];
        if (each->is_lost && !each->is_listed)
            store_suspect(store, &each->reference.id);
        else if (each->is_lost)
            store_record_damage_unless_dropped(store, self->kind, &each->reference.id);
    }
    free(self->objects);
    return status;
}

flashstore_status store_check_objects_of(flashstore *store, object_kind kind, pack_index *index,
                                         const table_set *own, const resolved_snapshot *snapshot,
                                         const object_reference *manifest, bool *saw_all)
{
    search self = {.store = store, .kind = kind};
    flashstore_status status = check_kind(&self, index, own, snapshot, manifest);
    *saw_all = !self.skips_packs;
    return end_search(&self, status);
}

flashstore_status store_check_objects(flashstore *store, pack_index *index, const snapshot_map *map)
{
    for (object_kind kind = OBJECT_PACK; kind <= OBJECT_CATALOG; kind++)
        TRY(store_check_objects_of(store, kind, index, &(table_set){0},
                                   &(resolved_snapshot){.map = *map}, &(object_reference){0},
                                   &(bool){false}));
    return FLASHSTORE_OK;
}

flashstore_status store_check_all_packs(flashstore *store, const snapshot_part *parts,
                                        size_t part_count)
{
    search self = {.store = store, .kind = OBJECT_PACK};
    const catalog *list = &store->state->catalog;
    flashstore_status status = FLASHSTORE_OK;
    store_lock(store);
    for (size_t i = 0; status == FLASHSTORE_OK && i < list->count.packs; i++)
        if (!list->packs[i].is_removed)
            status = expect(&self, &list->packs[i].summary.reference, true);
    store_unlock(store);
    for (size_t part = 0; part < part_count; part++)
        for (size_t i = 0; status == FLASHSTORE_OK && i < parts[part].pack_count; i++)
            status = expect(&self, &parts[part].packs[i].reference, false);
    return end_search(&self, status == FLASHSTORE_OK ? list_objects(&self) : status);
}
