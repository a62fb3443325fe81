#include "libflashstore/store/damage.h"

#include "libflashstore/store/catalog_index.h"

void store_note_damage(flashstore *store, const object_id *pack)
{
    kept_error before;
    error_message_save(&before);
    pthread_mutex_lock(&store->suspects_lock);
    if (pack && id_set_add(&store->suspect_packs, pack) != FLASHSTORE_OK)
        store->suspects_every_pack = true;
    pthread_mutex_unlock(&store->suspects_lock);
    store->damage_count++;
    error_message_restore(&before);
}

static bool is_suspect(flashstore *store, const pack_table *table)
{
    if (store->damage_count == 0)
        return false;
    pthread_mutex_lock(&store->suspects_lock);
    bool found = store->suspects_every_pack ||
                 id_set_has(&store->suspect_packs, &table->summary.reference.id);
    pthread_mutex_unlock(&store->suspects_lock);
    return found;
}

bool store_has_page(flashstore *store, catalog_index *index, const page_id *id)
{
    page_location at;
    pthread_rwlock_rdlock(&index->pages.lock);
    bool found = page_index_find(&index->pages, id, &at) &&
                 !is_suspect(store, index->pages.contents.packs[at.pack]);
    pthread_rwlock_unlock(&index->pages.lock);
    return found;
}
