#include "libflashstore/store/catalog_index.h"

#include <stdlib.h>

#include "libflashstore/store/objects.h"
#include "support/array.h"

typedef struct missing_table {
    uint32_t pack;
    bool is_read;
    pack_table *table;
} missing_table;

typedef struct loader {
    const flashstore *store;
    catalog_index *index;
    missing_table *missing;
    size_t count;
    atomic_size_t unread;
    kept_error first_failure;
} loader;

static flashstore_status read_table(void *context, size_t step, uint32_t worker)
{
    (void)worker;
    loader *self = context;
    missing_table *missing = &self->missing[step];
    loaded_object loaded;
    flashstore_status status =
        object_load(self->store, OBJECT_PACK, &missing->table->summary.reference, &loaded);
    if (status == FLASHSTORE_OK) {
        if ((status = pack_table_decode(&loaded.body, missing->table)) != FLASHSTORE_OK)
            status = fail_on_object(status, &loaded.name);
        loaded_object_free(&loaded);
    }
    missing->is_read = status == FLASHSTORE_OK;
    if (!is_loss(status))
        return status;
    if (atomic_fetch_add(&self->unread, 1) == 0)
        error_keep(&self->first_failure, status);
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

/* Lookups go on while the tables are read, and wait only while they are indexed. */
static flashstore_status index_tables(loader *self, size_t pack_count)
{
    size_t pages = 0;
    for (size_t i = 0; i < self->count; i++)
        pages += self->missing[i].is_read ? self->missing[i].table->summary.page_count : 0;
    catalog_index *index = self->index;
    pthread_rwlock_wrlock(&index->pages.lock);
    flashstore_status status = page_index_reserve(&index->pages, pack_count, pages);
    /* The pool has a thread by now, so with steps that cannot fail, this cannot. */
    if (status == FLASHSTORE_OK)
        status = workers_run(self->store->workers, self->count, index_table, self);
    if (status == FLASHSTORE_OK) {
        index->unread_packs = self->unread;
        index->first_failure = self->first_failure;
    }
    pthread_rwlock_unlock(&index->pages.lock);
    return status;
}

static flashstore_status load(loader *self, const pack_summary *packs, size_t count)
{
    page_index *pages = &self->index->pages;
    size_t known = pages->contents.pack_count;
    for (size_t pack = self->index->unread_packs ? 0 : known; pack < count; pack++) {
        if (pack < known && pages->contents.packs[pack])
            continue;
        missing_table *missing = &self->missing[self->count];
        *missing = (missing_table){.pack = (uint32_t)pack};
        TRY(page_index_new_table(pages, &packs[pack], &missing->table));
        self->count++;
    }
    TRY(workers_run(self->store->workers, self->count, read_table, self));
    return index_tables(self, count);
}

flashstore_status catalog_index_load(const flashstore *store, catalog_index *index,
                                     const pack_summary *packs, size_t count)
{
    size_t most = count - index->pages.contents.pack_count + index->unread_packs;
    if (most == 0)
        return FLASHSTORE_OK;
    loader self = {.store = store, .index = index, .missing = calloc(most, sizeof *self.missing)};
    if (!self.missing)
        return FAIL_NO_MEMORY();
    flashstore_status status = load(&self, packs, count);
    for (size_t i = 0; i < self.count; i++)
        pack_table_discard(self.missing[i].table);
    free(self.missing);
    return status;
}

/* What it cannot take is dropped, and read from storage like any other pack. */
static void index_committed(flashstore *store)
{
    page_index *pages = &store->index.pages;
    size_t first = store->first_committed;
    if (store->committed.contents.pack_count == 0)
        return;
    if (pages->contents.pack_count == first ||
        catalog_index_load(store, &store->index, store->catalog.packs, first) == FLASHSTORE_OK) {
        pthread_rwlock_wrlock(&pages->lock);
        IGNORE(page_index_absorb(pages, &store->committed));
        pthread_rwlock_unlock(&pages->lock);
    }
    page_index_clear(&store->committed);
}

void catalog_index_adopt(flashstore *store, size_t first_pack, page_index *packs)
{
    index_committed(store);
    store->first_committed = first_pack;
    IGNORE(page_index_absorb(&store->committed, packs));
}

flashstore_status catalog_index_update(flashstore *store)
{
    index_committed(store);
    return catalog_index_load(store, &store->index, store->catalog.packs,
                              store->catalog.pack_count);
}

void store_note_damage(flashstore *store, uint32_t pack)
{
    catalog_index *index = &store->index;
    pthread_rwlock_wrlock(&index->pages.lock);
    size_t known = index->suspect_count;
    if (pack != NO_PACK &&
        ARRAY_RESERVE(index->is_suspect, index->suspect_count, (size_t)pack + 1) == FLASHSTORE_OK) {
        memset(index->is_suspect + known, 0, (index->suspect_count - known) * sizeof(bool));
        index->is_suspect[pack] = true;
    }
    pthread_rwlock_unlock(&index->pages.lock);
    store->damage_count++;
}

bool store_has_page(flashstore *store, const page_id *id)
{
    catalog_index *index = &store->index;
    page_location at;
    pthread_rwlock_rdlock(&index->pages.lock);
    bool found = page_index_find(&index->pages, id, &at) &&
                 !(at.pack < index->suspect_count && index->is_suspect[at.pack]);
    pthread_rwlock_unlock(&index->pages.lock);
    return found;
}
