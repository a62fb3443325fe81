#include "libflashstore/store/losses.h"

#include <stdlib.h>

#include "libflashstore/pipeline/transfer.h"
#include "libflashstore/store/catalog_index.h"
#include "libflashstore/store/damage.h"
#include "libflashstore/store/root.h"
#include "support/array.h"
#include "support/bitmap.h"

enum {
    /* A listing reports about so many packs in the time of one read, and one in the time of so many
     * lookups in the index. */
    LISTED_PER_READ = 16,
    LOOKUPS_PER_LISTED = 64,
    READS_AT_ONCE = 64
};

typedef struct expected_object {
    object_kind kind;
    object_reference reference;
    bool is_listed; /* by the catalog, so gc may have taken it since */
    bool is_lost;
} expected_object;

typedef struct search {
    flashstore *store;
    expected_object *objects; /* the packs first */
    size_t count;
    size_t capacity;
} search;

typedef struct probe {
    transfer read;
    flashstore_piece piece;
    uint8_t last_byte;
} probe;

static flashstore_status expect(search *self, object_kind kind, const object_reference *reference,
                                bool is_listed)
{
    TRY(ARRAY_RESERVE(self->objects, self->capacity, self->count + 1));
    if (!reference_is_null(reference) && !store_suspects(self->store, &reference->id))
        self->objects[self->count++] = (expected_object){kind, *reference, .is_listed = is_listed};
    return FLASHSTORE_OK;
}

static void mark_used_packs(const page_index *index, const snapshot_map *map, uint64_t *used)
{
    for (size_t i = 0; i < map->count; i++) {
        const region_map *region = map->regions[i];
        page_location at;
        for (uint64_t page = 0; page < region->page_count; page++)
            if (page_index_find(index, &region->ids[page], &at))
                bitmap_set(used, at.pack);
    }
}

/* Expects all of the index's packs, unless telling which the snapshot uses is quicker. */
static flashstore_status expect_packs(search *self, catalog_index *index, const snapshot_map *map,
                                      size_t *stored_packs)
{
    pthread_rwlock_rdlock(&index->pages.lock);
    size_t count = *stored_packs = index->pages.contents.pack_count;
    uint64_t *used = calloc(bitmap_words(count), sizeof *used);
    flashstore_status status = used ? FLASHSTORE_OK : FAIL_NO_MEMORY();
    if (used && count * LOOKUPS_PER_LISTED <= map->page_count)
        bitmap_set_range(used, 0, count);
    else if (used)
        mark_used_packs(&index->pages, map, used);
    for (size_t pack = 0;
         status == FLASHSTORE_OK && (pack = bitmap_next(used, pack, count)) < count; pack++)
        if (!index->packs[pack].is_removed)
            status = expect(self, OBJECT_PACK, &index->packs[pack].summary.reference, true);
    pthread_rwlock_unlock(&index->pages.lock);
    free(used);
    return status;
}

/* Every refresh looks for the last. */
static flashstore_status expect_segments(search *self)
{
    const catalog *list = &self->store->catalog;
    flashstore_status status = FLASHSTORE_OK;
    pthread_mutex_lock(&self->store->root_lock);
    for (size_t i = 0; status == FLASHSTORE_OK && i + 1 < list->segment_count; i++)
        status = expect(self, OBJECT_CATALOG, &list->segments[i].reference, true);
    pthread_mutex_unlock(&self->store->root_lock);
    return status;
}

static flashstore_status list_packs(search *self, size_t count)
{
    object_list listed = {0};
    flashstore_status status = storage_list(&self->store->storage, OBJECT_PACK, &listed);
    for (size_t i = 0; status == FLASHSTORE_OK && i < count; i++) {
        const object_reference *pack = &self->objects[i].reference;
        object_name name = object_name_of(OBJECT_PACK, &pack->id, 0);
        const listed_object *found = object_list_find(&listed, &name);
        self->objects[i].is_lost = !found || found->size < reference_object_bytes(pack);
    }
    free(listed.objects);
    return status;
}

static void start_probe(transfer_queue *queue, probe *idle, expected_object *object)
{
    *idle = (probe){.read = {.request = {.pieces = &idle->piece, .piece_count = 1, .owner = object},
                             .name = object_name_of(object->kind, &object->reference.id, 0)},
                    .piece = {reference_object_bytes(&object->reference) - 1, &idle->last_byte, 1}};
    transfer_start(queue, queue->storage->read, &idle->read);
}

/* Reads the last byte of each object from `next` on. One that cannot be reached may be whole. */
static flashstore_status probe_objects(search *self, size_t next)
{
    probe probes[READS_AT_ONCE];
    transfer_queue queue;
    transfer_queue_init(&queue, &self->store->storage);
    for (size_t i = 0; i < READS_AT_ONCE && next < self->count; i++)
        start_probe(&queue, &probes[i], &self->objects[next++]);
    kept_error failure = {0};
    flashstore_status outcome;
    for (transfer *ended; (ended = transfer_collect(&queue, true, &outcome));) {
        bool is_lost = outcome == FLASHSTORE_NOT_FOUND || outcome == FLASHSTORE_DAMAGED;
        ((expected_object *)ended->request.owner)->is_lost = is_lost;
        if (outcome != FLASHSTORE_IO)
            error_keep(&failure, is_lost ? FLASHSTORE_OK : outcome);
        if (failure.status == FLASHSTORE_OK && next < self->count)
            start_probe(&queue, (probe *)ended, &self->objects[next++]);
    }
    transfer_queue_free(&queue);
    return error_raise(&failure);
}

static flashstore_status look(search *self, catalog_index *index, const page_index *own,
                              const resolved_snapshot *snapshot, const object_reference *manifest)
{
    size_t stored_packs = 0;
    TRY(expect_packs(self, index, &snapshot->map, &stored_packs));
    for (size_t i = 0; i < own->contents.pack_count; i++)
        TRY(expect(self, OBJECT_PACK, &own->contents.packs[i]->summary.reference, false));
    bool lists = self->count > 1 && self->count * LISTED_PER_READ >= stored_packs;
    size_t listed_count = lists ? self->count : 0;
    for (uint32_t i = 0; i < snapshot->chain.length; i++)
        TRY(expect(self, OBJECT_MANIFEST, &snapshot->chain.links[i], false));
    TRY(expect(self, OBJECT_MANIFEST, manifest, false));
    TRY(expect_segments(self));
    if (lists)
        TRY(list_packs(self, listed_count));
    return probe_objects(self, listed_count);
}

flashstore_status store_look_for_losses(flashstore *store, catalog_index *index,
                                        const page_index *own, const resolved_snapshot *snapshot,
                                        const object_reference *manifest)
{
    search self = {.store = store};
    flashstore_status status = look(&self, index, own, snapshot, manifest);
    for (size_t i = 0; status == FLASHSTORE_OK && i < self.count; i++) {
        const expected_object *each = &self.objects[i];
        if (each->is_lost && !each->is_listed)
            store_suspect(store, &each->reference.id);
        else if (each->is_lost && !store_has_dropped(store, each->kind, &each->reference.id))
            store_record_damage(store, &each->reference.id);
    }
    free(self.objects);
    return status;
}
