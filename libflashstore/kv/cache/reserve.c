#include "libflashstore/kv/cache/reserve.h"

#include "libflashstore/kv/cache/tier_writes.h"

flashstore_kv_place kv_cache_reserve(kv_cache *cache, const kv_label *label,
                                     kv_reserve_batch *batch, flashstore_kv_page *page)
{
    cache_group *group = &cache->groups[page->group];
    cache->directory.indexes[page->group].limit =
        kv_chunks_usable_slots(&cache->pool->chunks, page->group);
    flashstore_kv_place place = kv_directory_reserve(&cache->directory, label, batch, page);
    if (place == FLASHSTORE_KV_NOWHERE && cache->writes_to_tier) {
        kv_cache_write_back_all(group);
        kv_tier_begin_flush(cache->tier);
        /* Pages that turned out to need no write have given up their pins at once. */
        place = kv_directory_reserve(&cache->directory, label, batch, page);
    }
    if (place == FLASHSTORE_KV_RESERVED) {
        group->internal_pins++;
        group->reservations++;
        kv_cache_write_back_aged(group);
    }
    return place;
}
