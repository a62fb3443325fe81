#include "libflashstore/store/catalog_index.h"

#include <stdlib.h>

#include "libflashstore/store/objects.h"
#include "libflashstore/store/root.h"
#include "support/array.h"

enum {
    WORTH_SHARING = 2 /* tables; fewer do not wait in line for the workers */
};

typedef struct missing_table {
    uint32_t pack;
    bool is_read;
    pack_table *table;
} missing_table;

typedef struct loader {
    const flashstore *store;
    catalog_index *index;
    /* Of the index that this one replaces, in order of reference. */
    pack_table **old_tables;
    size_t old_count;
    bool old_are_unused;
    missing_table *missing;
    size_t count;
    atomic_size_t damaged, unreachable;
    kept_error first_damage, first_unreachable;
} loader;

catalog_index *catalog_index_hold(catalog_index *index)
{
    atomic_fetch_add(&index->holders, 1);
    return index;
}

void catalog_index_release(catalog_index *index)
{
    if (!index || atomic_fetch_sub(&index->holders, 1) > 1)
        return;
    page_index_free(&index->pages);
    free(index);
}

flashstore_status catalog_index_locate(const catalog_index *index, const region_map *region,
                                       uint64_t page, uint32_t page_bytes, page_location *location)
{
    if (page_index_find(&index->pages, &region->ids[page], location) &&
        region_page_fits(region, page, page_bytes,
                         page_index_entry(&index->pages, *location)->length))
        return FLASHSTORE_OK;
    return index->unread_packs ? error_raise(&index->first_failure)
                               : FAIL(FLASHSTORE_DAMAGED, "no pack has that page");
}

flashstore_status catalog_index_require_reached(catalog_index *index)
{
    pthread_rwlock_rdlock(&index->pages.lock);
    flashstore_status status = index->first_failure.status == FLASHSTORE_IO
                                   ? error_raise(&index->first_failure)
                                   : FLASHSTORE_OK;
    pthread_rwlock_unlock(&index->pages.lock);
    return status;
}

bool catalog_index_covers(catalog_index *index, const page_index *own, const snapshot_map *map)
{
    bool has_all = true;
    for (size_t i = 0; has_all && i < map->count; i++) {
        const region_map *region = map->regions[i];
        pthread_rwlock_rdlock(&index->pages.lock);
        for (uint64_t page = 0; has_all && page < region->page_count; page++) {
            const page_id *id = &region->ids[page];
            if (page + PREFETCH_DISTANCE < region->page_count)
                page_index_prefetch(&index->pages, id + PREFETCH_DISTANCE);
            has_all = page_id_is_zero(id) || page_index_find(&index->pages, id, NULL) ||
                      (own && page_index_find(own, id, NULL));
        }
        pthread_rwlock_unlock(&index->pages.lock);
    }
    return has_all;
}

static int compare_tables(const void *a, const void *b)
{
    return memcmp(&(*(pack_table *const *)a)->summary, &(*(pack_table *const *)b)->summary,
                  sizeof(pack_summary));
}

static bool take_old_table(const loader *self, pack_table *table)
{
    pack_table **old = self->old_count ? bsearch(&table, self->old_tables, self->old_count,
                                                 sizeof(pack_table *), compare_tables)
                                       : NULL;
    if (!old)
        return false;
    memcpy(table->keys, (*old)->keys, table->summary.key_count * sizeof *table->keys);
    if (self->old_are_unused) {
        pack_entry *untouched = table->entries;
        table->entries = (*old)->entries;
        (*old)->entries = untouched;
    } else {
        memcpy(table->entries, (*old)->entries, table->summary.page_count * sizeof(pack_entry));
    }
    return true;
}

static flashstore_status read_table(const flashstore *store, pack_table *table)
{
    loaded_object loaded;
    TRY(object_load(store, OBJECT_PACK, &table->summary.reference, &loaded));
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
    missing_table *missing = &self->missing[step];
    flashstore_status status = take_old_table(self, missing->table)
                                   ? FLASHSTORE_OK
                                   : read_table(self->store, missing->table);
    missing->is_read = status == FLASHSTORE_OK;
    if (!is_loss(status))
        return status;
    bool is_damaged = status == FLASHSTORE_DAMAGED;
    if (atomic_fetch_add(is_damaged ? &self->damaged : &self->unreachable, 1) == 0)
        error_keep(is_damaged ? &self->first_damage : &self->first_unreachable, status);
    return FLASHSTORE_OK;
}

static flashstore_status index_table(void *context, size_t step, uint32_t worker)
{
    (void)worker;
    loader *self = context;
    missing_table *missing = &self->missing[step];
    if (missing->is_read) {
        page_index_set_pack(&self->index->pages, missing->pack, missing->table);
        missing->table = NULL;
    }
    return FLASHSTORE_OK;
}

static flashstore_status for_each_missing(loader *self, job_step_fn *run)
{
    if (self->count >= WORTH_SHARING)
        return workers_run(self->store->workers, self->count, run, self);
    for (size_t i = 0; i < self->count; i++)
        TRY(run(self, i, 0));
    return FLASHSTORE_OK;
}

/* Lookups wait only while room is made, and never for the workers. */
static flashstore_status index_tables(loader *self, const catalog *list, const catalog_mark *end)
{
    size_t pages = 0;
    for (size_t i = 0; i < self->count; i++)
        if (self->missing[i].is_read)
            pages += list->packs[self->missing[i].pack].summary.page_count;
    catalog_index *index = self->index;
    pthread_rwlock_wrlock(&index->pages.lock);
    flashstore_status status = page_index_reserve(&index->pages, end->pack_count, pages);
    pthread_rwlock_unlock(&index->pages.lock);
    TRY(status);
    /* The pool has a thread by now, so with steps that cannot fail, this cannot. */
    TRY(for_each_missing(self, index_table));
    pthread_rwlock_wrlock(&index->pages.lock);
    index->mark = *end;
    index->unread_packs = self->damaged + self->unreachable;
    index->first_failure = self->unreachable ? self->first_unreachable : self->first_damage;
    pthread_rwlock_unlock(&index->pages.lock);
    return FLASHSTORE_OK;
}

static flashstore_status load_missing(loader *self, const catalog *list, const catalog_mark *end)
{
    page_index *pages = &self->index->pages;
    size_t known = pages->contents.pack_count;
    for (size_t pack = self->index->unread_packs ? 0 : known; pack < end->pack_count; pack++) {
        if (list->packs[pack].is_removed || (pack < known && pages->contents.packs[pack]))
            continue;
        missing_table *missing = &self->missing[self->count];
        *missing = (missing_table){.pack = (uint32_t)pack};
        TRY(page_index_new_table(pages, &list->packs[pack].summary, &missing->table));
        self->count++;
    }
    TRY(for_each_missing(self, fill_table));
    return index_tables(self, list, end);
}

static flashstore_status load(loader *self, const catalog *list, const catalog_mark *end)
{
    size_t most = end->pack_count - self->index->mark.pack_count + self->index->unread_packs;
    if (!(self->missing = calloc(most + 1, sizeof *self->missing)))
        return FAIL_NO_MEMORY();
    flashstore_status status = load_missing(self, list, end);
    for (size_t i = 0; i < self->count; i++)
        pack_table_discard(self->missing[i].table);
    free(self->missing);
    return status;
}

/* Without memory for the list, the tables are read again. */
static void list_old_tables(loader *self, const catalog_index *old)
{
    const struct page_index_contents *held = &old->pages.contents;
    if (!(self->old_tables = calloc(held->pack_count + 1, sizeof(pack_table *))))
        return;
    for (size_t i = 0; i < held->pack_count; i++)
        if (held->packs[i])
            self->old_tables[self->old_count++] = held->packs[i];
    qsort(self->old_tables, self->old_count, sizeof(pack_table *), compare_tables);
    self->old_are_unused = old->holders == 1;
}

/* `end` is a moment that `list` extends. */
static flashstore_status follow_to(const flashstore *store, catalog_index **index,
                                   const catalog *list, const catalog_mark *end)
{
    catalog_index *old = *index;
    loader self = {.store = store, .index = old};
    if (old && catalog_extends(list, &old->mark) && old->mark.pack_count <= end->pack_count)
        return load(&self, list, end);

    if (!(self.index = calloc(1, sizeof *self.index)))
        return FAIL_NO_MEMORY();
    atomic_init(&self.index->holders, 1);
    page_index_init(&self.index->pages);
    *index = self.index;
    if (old)
        list_old_tables(&self, old);
    flashstore_status status = load(&self, list, end);
    free(self.old_tables);
    catalog_index_release(old);
    return status;
}

flashstore_status catalog_index_follow(const flashstore *store, catalog_index **index,
                                       const catalog *list)
{
    catalog_mark end = catalog_mark_of(list);
    return follow_to(store, index, list, &end);
}

static flashstore_status absorb_committed(flashstore *store)
{
    const catalog *list = &store->catalog;
    catalog_mark before = store->committed_mark;
    before.pack_count -= store->committed.contents.pack_count;
    if (before.pack_count > 0)
        before.last_pack = list->packs[before.pack_count - 1].summary.reference.id;
    TRY(follow_to(store, &store->index, list, &before));
    catalog_index *index = store->index;
    pthread_rwlock_wrlock(&index->pages.lock);
    flashstore_status status = page_index_absorb(&index->pages, &store->committed);
    if (status == FLASHSTORE_OK)
        index->mark = store->committed_mark;
    pthread_rwlock_unlock(&index->pages.lock);
    return status;
}

/* What it cannot take is dropped, and read from storage like any other pack. */
static void index_committed(flashstore *store)
{
    if (store->committed.contents.pack_count == 0)
        return;
    if (catalog_extends(&store->catalog, &store->committed_mark))
        IGNORE(absorb_committed(store));
    page_index_clear(&store->committed);
}

void catalog_index_adopt(flashstore *store, page_index *packs)
{
    index_committed(store);
    store->committed_mark = catalog_mark_of(&store->catalog);
    IGNORE(page_index_absorb(&store->committed, packs));
}

flashstore_status catalog_index_update(flashstore *store)
{
    /* After a refresh that failed halfway, the catalog is not the root's. */
    catalog *list = &store->catalog;
    catalog_segment head = catalog_top(list, list->segment_count);
    if (!reference_equal(&head.reference, &store->root.catalog))
        TRY(store_refresh(store));
    index_committed(store);
    do {
        TRY(catalog_index_follow(store, &store->index, list));
        if (store->index->unread_packs > 0)
            TRY(store_refresh(store));
    } while (!catalog_extends(list, &store->index->mark) ||
             list->count.packs > store->index->mark.pack_count);
    return FLASHSTORE_OK;
}

flashstore_status store_load_index(flashstore *store, catalog_index **held, catalog_mark *mark)
{
    pthread_mutex_lock(&store->root_lock);
    flashstore_status status = catalog_index_update(store);
    if (status == FLASHSTORE_OK && held) {
        *held = catalog_index_hold(store->index);
        *mark = store->index->mark;
    }
    pthread_mutex_unlock(&store->root_lock);
    return status;
}
