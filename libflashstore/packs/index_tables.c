/* Reads packs' tables into the index, many at a time. */
#include <stdlib.h>

#include "libflashstore/packs/internal.h"
#include "support/array.h"
#include "support/cancel.h"
#include "support/clock.h"

enum {
    WORTH_SHARING = 2 /* tables; fewer do not wait in line for a thread */
};

typedef struct new_table {
    uint32_t pack;
    table_state before;
    table_state after;
    bool is_filled;
    pack_table *table; /* NULL once the index has it */
} new_table;

typedef struct loader {
    pack_index *index;
    const table_source *source;
    new_table *tables;
    size_t count;
    size_t capacity;
    atomic_size_t damaged, unreachable;
    kept_error first_damage, first_unreachable;
} loader;

flashstore_status pack_index_lock_reads(pack_index *index)
{
    while (!mutex_lock_within(&index->read_lock, CANCEL_POLL_MS * MILLISECOND_NS))
        TRY(cancel_check());
    return FLASHSTORE_OK;
}

void pack_index_recount(pack_index *index)
{
    index->unread_count = index->lost_count = 0;
    for (size_t i = 0; i < index->tables.pack_count; i++) {
        const known_pack *pack = &index->packs[i];
        if (!pack->listed.is_removed && pack->state != TABLE_READ)
            ++*(pack->state == TABLE_LOST ? &index->lost_count : &index->unread_count);
    }
}

/* Hold the lock for writing. */
static flashstore_status choose_tables(loader *self)
{
    pack_index *index = self->index;
    for (uint32_t number = 0; number < index->tables.pack_count; number++) {
        known_pack *pack = &index->packs[number];
        if (pack->listed.is_removed || pack->state == TABLE_READ ||
            pack->state == TABLE_BEING_READ ||
            !self->source->wants(self->source->context, pack, number))
            continue;
        TRY(ARRAY_RESERVE(self->tables, self->capacity, self->count + 1));
        new_table *added = &self->tables[self->count];
        *added = (new_table){.pack = number, .before = pack->state, .after = pack->state};
        TRY(table_set_new_table(&index->tables, &pack->listed.summary, &added->table));
        if (pack->state == TABLE_UNREAD)
            pack->state = TABLE_BEING_READ;
        self->count++;
    }
    return FLASHSTORE_OK;
}

static flashstore_status read_table(const sealed_storage *objects, pack_table *table)
{
    loaded_object loaded;
    TRY(object_load(objects, OBJECT_PACK, &table->summary.reference, &loaded));
    flashstore_status status = pack_table_decode(&loaded.body, table);
    if (status != FLASHSTORE_OK)
        status = fail_on_object(status, &loaded.name);
    loaded_object_free(&loaded);
    return status;
}

static flashstore_status fill_table(void *context, size_t step, uint32_t worker)
{
    (void)worker;
    loader *self = context;
    new_table *each = &self->tables[step];
    flashstore_status status = FLASHSTORE_OK;
    if (self->source->copy)
        self->source->copy(self->source->context, each->table);
    else
        status = read_table(self->index->objects, each->table);
    each->is_filled = status == FLASHSTORE_OK;
    if (!is_loss(status))
        return status;
    each->after = TABLE_LOST;
    bool is_damaged = status == FLASHSTORE_DAMAGED;
    if (atomic_fetch_add(is_damaged ? &self->damaged : &self->unreachable, 1) == 0)
        error_keep(is_damaged ? &self->first_damage : &self->first_unreachable, status);
    return FLASHSTORE_OK;
}

static flashstore_status insert_table(void *context, size_t step, uint32_t worker)
{
    (void)worker;
    loader *self = context;
    pack_index *index = self->index;
    new_table *each = &self->tables[step];
    pthread_rwlock_rdlock(&index->lock);
    if (each->is_filled && !index->packs[each->pack].listed.is_removed) {
        table_set_put(&index->tables, each->pack, each->table);
        each->table = NULL;
        each->after = TABLE_READ;
    }
    pthread_rwlock_unlock(&index->lock);
    return FLASHSTORE_OK;
}

static flashstore_status for_each_table(loader *self, workers *threads, job_step_fn *run)
{
    return workers_run(self->count >= WORTH_SHARING ? threads : NULL, self->count, run, self);
}

/* Lookups wait only while room is made, and never for the storage. */
static flashstore_status fill_and_insert(loader *self)
{
    pack_index *index = self->index;
    TRY(for_each_table(self, self->source->copy ? index->objects->workers : index->objects->readers,
                       fill_table));
    size_t pages = 0;
    for (const new_table *each = self->tables; each < self->tables + self->count; each++)
        pages += each->is_filled ? each->table->summary.page_count : 0;
    pthread_rwlock_wrlock(&index->lock);
    flashstore_status status = table_set_reserve(&index->tables, index->tables.pack_count, pages);
    pthread_rwlock_unlock(&index->lock);
    TRY(status);
    return for_each_table(self, index->objects->workers, insert_table);
}

/* Hold the lock for writing. */
static void record_outcomes(const loader *self, bool *has_new_loss)
{
    pack_index *index = self->index;
    size_t lost_before = index->lost_count;
    for (const new_table *each = self->tables; each < self->tables + self->count; each++) {
        known_pack *pack = &index->packs[each->pack];
        pack->state = each->after;
        lost_before -= each->before == TABLE_LOST && !pack->listed.is_removed;
        *has_new_loss |= each->after == TABLE_LOST && each->before != TABLE_LOST;
    }
    if (self->unreachable)
        index->loss = self->first_unreachable;
    else if (self->damaged && (lost_before == 0 || index->loss.status != FLASHSTORE_IO))
        index->loss = self->first_damage;
    pack_index_recount(index);
}

flashstore_status pack_index_add_tables(pack_index *index, const table_source *source,
                                        bool *has_new_loss)
{
    loader self = {.index = index, .source = source};
    pthread_rwlock_wrlock(&index->lock);
    flashstore_status status = choose_tables(&self);
    pthread_rwlock_unlock(&index->lock);
    if (self.count > 0) {
        if (status == FLASHSTORE_OK)
            status = fill_and_insert(&self);
        pthread_rwlock_wrlock(&index->lock);
        record_outcomes(&self, has_new_loss);
        pthread_rwlock_unlock(&index->lock);
    }
    for (size_t i = 0; i < self.count; i++)
        pack_table_discard(self.tables[i].table);
    free(self.tables);
    return status;
}

static bool has_state(const void *state, const known_pack *pack, uint32_t number)
{
    (void)number;
    return pack->state == *(const table_state *)state;
}

static flashstore_status lock_and_read(pack_index *index, const table_source *source,
                                       bool *has_new_loss)
{
    TRY(pack_index_lock_reads(index));
    flashstore_status status = pack_index_add_tables(index, source, has_new_loss);
    pthread_mutex_unlock(&index->read_lock);
    return status;
}

static flashstore_status read_those_that_are(pack_index *index, table_state state,
                                             bool *has_new_loss)
{
    return lock_and_read(index, &(table_source){.wants = has_state, .context = &state},
                         has_new_loss);
}

flashstore_status pack_index_read_all(pack_index *index, bool *has_new_loss)
{
    return pack_index_is_complete(index) ? FLASHSTORE_OK
                                         : read_those_that_are(index, TABLE_UNREAD, has_new_loss);
}

flashstore_status pack_index_retry_lost(pack_index *index)
{
    return pack_index_has_lost_tables(index)
               ? read_those_that_are(index, TABLE_LOST, &(bool){false})
               : FLASHSTORE_OK;
}

static bool is_hinted(const void *hints, const known_pack *pack, uint32_t number)
{
    (void)number;
    const short_ids *ids = hints;
    return pack->state == TABLE_UNREAD &&
           short_ids_find(ids, short_id_of(&pack->listed.summary.reference.id)) < ids->count;
}

flashstore_status pack_index_read_hinted(pack_index *index, const short_ids *hints,
                                         bool *has_new_loss)
{
    if (hints->count == 0 || pack_index_is_complete(index))
        return FLASHSTORE_OK;
    return lock_and_read(index, &(table_source){.wants = is_hinted, .context = hints},
                         has_new_loss);
}

static bool is_uncovered(const void *context, const known_pack *pack, uint32_t number)
{
    (void)context, (void)number;
    return pack->state == TABLE_UNREAD && !pack->is_covered;
}

flashstore_status pack_index_read_uncovered(pack_index *index, bool *has_new_loss)
{
    return pack_index_add_tables(index, &(table_source){.wants = is_uncovered}, has_new_loss);
}
