#include "libflashstore/kv/tier/purge.h"

#include "libflashstore/kv/tier/removed.h"
#include "libflashstore/kv/tier/rewrite.h"

/* Any pack may have a dead copy of a page, so every table is searched. Tables never change, and
 * only this thread frees packs, so the search runs without the lock. */
void tier_plan_purge(kv_tier *tier)
{
    kv_index removed;
    if (!tier_take_removed(tier, &removed))
        return;
    /* An unread pack might have a copy, so the whole pack is deleted. */
    for (size_t i = 0; i < tier->inventory.pack_count; i++)
        if (tier->inventory.packs[i]->state == PACK_UNREAD)
            inventory_discard_pack(&tier->inventory, tier->inventory.packs[i]);
    pthread_mutex_unlock(&tier->lock);
    for (size_t i = 0; i < tier->inventory.pack_count; i++) {
        tier_pack *pack = tier->inventory.packs[i];
        for (uint32_t j = 0; pack->state == PACK_STORED && j < pack->table.record_count; j++) {
            if (kv_index_find(&removed, &pack->table.records[j].label->name) == NO_ENTRY)
                continue;
            pthread_mutex_lock(&tier->lock);
            pack->needs_purge |= pack->pages[j].entry == NO_ENTRY;
            pthread_mutex_unlock(&tier->lock);
        }
    }
    kv_index_free(&removed);
    pthread_mutex_lock(&tier->lock);
}

static bool needs_purge(const kv_tier *tier, const tier_pack *pack, uint64_t unused)
{
    (void)tier;
    (void)unused;
    return pack->needs_purge;
}

bool tier_purge_some(kv_tier *tier)
{
    pack_choice chosen;
    if (!tier_choose_packs(tier, needs_purge, 0, &chosen)) {
        /* A pack that still needs a purge is unreadable, or is another writer's and too large to
         * rewrite here. It loses all its pages. */
        for (size_t i = 0; i < tier->inventory.pack_count; i++)
            if (tier->inventory.packs[i]->needs_purge)
                inventory_drop_pages_of(&tier->inventory, tier->inventory.packs[i], true);
        return false;
    }
    if (tier_must_wait_to_rewrite(tier))
        return true;
    if (tier_rewrite(tier, &chosen) != FLASHSTORE_OK)
        for (size_t i = 0; i < chosen.count; i++)
            inventory_drop_pages_of(&tier->inventory, chosen.packs[i], true);
    event_signal(&tier->maintenance_wakeup);
    return true;
}
