/* Makes and frees the index, and keeps its packs in step with a catalog. */
#include <stdlib.h>

#include "libflashstore/packs/internal.h"
#include "support/array.h"
#include "support/bitmap.h"

enum {
    PAGES_A_PACK_WEIGHS = 16,
    WORTH_REPLACING = 1024 /* retired pages */
};

/* A table that is in memory already. */
typedef struct known_table {
    pack_table *table;
    bool is_unused; /* so its entries can be taken, not copied */
} known_table;

typedef struct known_tables {
    known_table *items; /* in order of reference */
    size_t count;
} known_tables;

static flashstore_status create_index(const sealed_storage *objects, pack_index **created)
{
    pack_index *index = calloc(1, sizeof *index);
    if (!index)
        return FAIL_NO_MEMORY();
    atomic_init(&index->holders, 1);
    index->objects = objects;
    pthread_mutex_init(&index->read_lock, NULL);
    pthread_rwlock_init(&index->lock, NULL);
    *created = index;
    return FLASHSTORE_OK;
}

void pack_index_release(pack_index *index)
{
    if (!index || atomic_fetch_sub(&index->holders, 1) > 1)
        return;
    for (size_t i = 0; i < index->stored_count; i++)
        index_object_free(&index->stored[i]);
    free(index->stored);
    table_set_clear(&index->tables);
    pthread_rwlock_destroy(&index->lock);
    pthread_mutex_destroy(&index->read_lock);
    free(index->packs);
    free(index);
}

static int compare_tables(const void *a, const void *b)
{
    return memcmp(&((const known_table *)a)->table->summary,
                  &((const known_table *)b)->table->summary, sizeof(pack_summary));
}

static const known_table *find_known(const known_tables *known, const pack_summary *pack)
{
    return bsearch(&(known_table){.table = &(pack_table){.summary = *pack}}, known->items,
                   known->count, sizeof *known->items, compare_tables);
}

static bool is_known(const void *known, const known_pack *pack, uint32_t number)
{
    (void)number;
    return pack->state == TABLE_UNREAD && find_known(known, &pack->listed.summary);
}

static void copy_known(const void *context, pack_table *table)
{
    const known_table *found = find_known(context, &table->summary);
    pack_table *known = found->table;
    memcpy(table->keys, known->keys, table->summary.key_count * sizeof *table->keys);
    if (table->forms)
        memcpy(table->forms, known->forms, table->summary.page_count * sizeof *table->forms);
    if (found->is_unused) {
        pack_entry *untouched = table->entries;
        table->entries = known->entries;
        known->entries = untouched;
    } else {
        memcpy(table->entries, known->entries, table->summary.page_count * sizeof(pack_entry));
    }
}

/* Either may be NULL. */
static flashstore_status take_known_tables(pack_index *index, pack_index *replaced, table_set *own)
{
    uint32_t replaced_count = replaced ? pack_index_count(replaced) : 0;
    size_t own_count = own ? own->pack_count : 0;
    if (replaced_count + own_count == 0)
        return FLASHSTORE_OK;
    known_tables known = {.items = calloc(replaced_count + own_count, sizeof *known.items)};
    if (!known.items)
        return FAIL_NO_MEMORY();
    for (uint32_t i = 0; i < replaced_count; i++) {
        const pack_table *table = pack_index_pack(replaced, i).table;
        if (table)
            known.items[known.count++] = (known_table){(pack_table *)table, replaced->holders == 1};
    }
    for (size_t i = 0; i < own_count; i++)
        known.items[known.count++] = (known_table){own->packs[i], true};
    qsort(known.items, known.count, sizeof *known.items, compare_tables);
    flashstore_status status =
        pack_index_add_tables(index, &(table_source){is_known, copy_known, &known}, &(bool){false});
    free(known.items);
    return status;
}

/* Sets in a bitmap the packs that `list` has dropped, and returns the position of the first that is
 * new. A catalog keeps its packs in order, whatever becomes of their positions. */
static size_t find_dropped(pack_index *index, const catalog *list, uint64_t *dropped,
                           bool *is_worth_replacing)
{
    size_t position = 0;
    uint64_t listed_pages = 0, dropped_pages = 0;
    pthread_rwlock_rdlock(&index->lock);
    for (size_t i = 0; i < index->tables.pack_count; i++) {
        const catalog_pack *own = &index->packs[i].listed;
        while (position < list->count.packs && list->packs[position].is_removed)
            position++;
        bool is_dropped =
            own->is_removed || position == list->count.packs ||
            !reference_equal(&own->summary.reference, &list->packs[position].summary.reference);
        position += !is_dropped;
        if (is_dropped)
            bitmap_set(dropped, i);
        uint64_t pages = index->packs[i].state == TABLE_READ ? own->summary.page_count : 0;
        *(is_dropped ? &dropped_pages : &listed_pages) += pages + PAGES_A_PACK_WEIGHS;
    }
    pthread_rwlock_unlock(&index->lock);
    *is_worth_replacing = dropped_pages > listed_pages / 2 + WORTH_REPLACING;
    return position;
}

/* A store's first commit has put its pages in a hash table already. */
static bool is_whole_catalog(const table_set *own, const catalog *list)
{
    if (!own || own->pack_count == 0 || own->pack_count != list->count.packs)
        return false;
    for (size_t i = 0; i < own->pack_count; i++)
        if (list->packs[i].is_removed ||
            !reference_equal(&list->packs[i].summary.reference, &own->packs[i]->summary.reference))
            return false;
    return true;
}

/* Numbers the packs of `list` from that position on. Hold the lock for writing. */
static flashstore_status add_packs(pack_index *index, const catalog *list, size_t position,
                                   table_set *own)
{
    size_t count = index->tables.pack_count;
    TRY(ARRAY_RESERVE(index->packs, index->pack_capacity,
                      count + list->count.packs - position + 1));
    bool takes_own = count == 0 && is_whole_catalog(own, list);
    for (size_t i = position; i < list->count.packs && !index->has_forms; i++)
        index->has_forms = !list->packs[i].is_removed && pack_has_forms(&list->packs[i].summary);
    for (; position < list->count.packs; position++)
        if (!list->packs[position].is_removed)
            index->packs[count++] = (known_pack){.listed = list->packs[position],
                                                 .state = takes_own ? TABLE_READ : TABLE_UNREAD};
    if (takes_own)
        return table_set_absorb(&index->tables, own);
    size_t added = count - index->tables.pack_count;
    TRY(table_set_reserve(&index->tables, count, 0));
    index->unread_count += added;
    return FLASHSTORE_OK;
}

static void retire_packs(pack_index *index, const uint64_t *dropped, size_t count)
{
    pthread_rwlock_wrlock(&index->lock);
    for (uint64_t pack = 0; (pack = bitmap_next(dropped, pack, count)) < count; pack++) {
        index->packs[pack].listed.is_removed = true;
        table_set_retire(&index->tables, (uint32_t)pack);
    }
    table_set_finish_retiring(&index->tables);
    pack_index_recount(index);
    pthread_rwlock_unlock(&index->lock);
}

static flashstore_status extend(pack_index *index, const catalog *list, size_t position,
                                pack_index *replaced, table_set *own)
{
    pthread_rwlock_wrlock(&index->lock);
    flashstore_status status = add_packs(index, list, position, own);
    if (status == FLASHSTORE_OK)
        index->sequence = list->state.sequence;
    pthread_rwlock_unlock(&index->lock);
    TRY(status);
    /* A table that cannot be taken from memory is read when it is needed. */
    IGNORE(take_known_tables(index, replaced, own));
    return FLASHSTORE_OK;
}

static flashstore_status replace(const sealed_storage *objects, pack_index **index,
                                 const catalog *list, table_set *own)
{
    pack_index *old = *index;
    TRY(create_index(objects, index));
    flashstore_status status = extend(*index, list, 0, old, own);
    pack_index_release(old);
    return status;
}

static flashstore_status follow_collection(pack_index **index, const catalog *list, table_set *own)
{
    pack_index *old = *index;
    uint32_t count = pack_index_count(old);
    uint64_t *dropped = calloc(bitmap_words(count), sizeof *dropped);
    if (!dropped)
        return FAIL_NO_MEMORY();
    bool replaces;
    size_t position = find_dropped(old, list, dropped, &replaces);
    flashstore_status status =
        replaces ? replace(old->objects, index, list, own) : extend(old, list, position, NULL, own);
    /* Last, so that a lookup meanwhile finds a page that has moved in one place or the other. */
    if (status == FLASHSTORE_OK && !replaces)
        retire_packs(old, dropped, count);
    free(dropped);
    return status;
}

flashstore_status pack_index_follow(const sealed_storage *objects, pack_index **index,
                                    const catalog *list, table_set *own)
{
    pack_index *old = *index;
    if (!old) {
        TRY(replace(objects, index, list, own));
    } else {
        bool only_grows = old->is_at_version && catalog_extends(list, &old->version);
        old->is_at_version = false;
        TRY(only_grows ? extend(old, list, old->version.pack_count, NULL, own)
                       : follow_collection(index, list, own));
    }
    (*index)->version = catalog_version_of(list);
    (*index)->is_at_version = true;
    return FLASHSTORE_OK;
}

flashstore_status pack_index_load(const sealed_storage *objects, pack_index **index,
                                  const catalog *list, bool *has_new_loss)
{
    TRY(pack_index_follow(objects, index, list, NULL));
    TRY(pack_index_retry_lost(*index));
    return pack_index_read_all(*index, has_new_loss);
}

flashstore_status pack_index_load_packs(const sealed_storage *objects, pack_index **index,
                                        const pack_summary *packs, size_t count)
{
    catalog list = {0};
    flashstore_status status = FLASHSTORE_OK;
    for (size_t i = 0; i < count && status == FLASHSTORE_OK; i++)
        status = catalog_add_pack(&list, &packs[i], false);
    if (status == FLASHSTORE_OK)
        status = pack_index_load(objects, index, &list, &(bool){false});
    catalog_free(&list);
    return status;
}
