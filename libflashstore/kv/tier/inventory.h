/* The pack inventory: the packs that a tier knows to be in its storage, and the pages in them.
 *
 * Several packs may have a copy of the same page. One copy is live, and reads use it; the others
 * are dead. A pack with no live copy is dead too, and gets deleted. The inventory does no I/O, and
 * is not thread-safe. */
#ifndef LIBFLASHSTORE_KV_TIER_INVENTORY_H
#define LIBFLASHSTORE_KV_TIER_INVENTORY_H

#include "libflashstore/kv/directory/index.h"
#include "libflashstore/kv/events.h"

typedef enum pack_state {
    PACK_WRITING,
    PACK_STORED,  /* in the storage, and kept for as long as it has a live page */
    PACK_FOREIGN, /* sealed under another owner's key, or in a newer format */
    PACK_UNREAD,  /* listed, but its table has not been read */
    PACK_DELETING
} pack_state;

/* One pack's copy of a page. It is live while it is the `record` of an entry of the index. */
typedef struct tier_page {
    struct tier_pack *pack;
    const kv_record *record;
    uint64_t offset;
    uint32_t entry; /* NO_ENTRY if this copy is dead */
    /* If this is set, lookups miss the page, so that a put replaces this copy. */
    bool last_read_failed;
} tier_page;

typedef struct tier_pack {
    kv_pack_id id;
    uint64_t bytes;
    /* The time in its name or, if that lay in the future, the time when it was first seen. */
    uint64_t created_ns;
    pack_state state;
    kv_table table;
    tier_page *pages;    /* one for each of the table's records */
    uint64_t live_bytes; /* of its live pages and their records */
    bool needs_purge;    /* it has a copy of a page that was removed */
    bool delete_failed;  /* since the last refresh */
    bool is_unreadable;  /* a rewrite failed to read it, so no rewrite chooses it again */
    bool is_listed;
    bool is_linked; /* the index has linked its pages to their parents */
} tier_pack;

/* Refers to an entry for as long as that holds the same page. */
typedef struct entry_reference {
    uint32_t entry;
    uint64_t version;
} entry_reference;

typedef struct pack_inventory {
    kv_index index;
    /* Copies that were evicted but can still be read, because their packs have not been deleted. */
    kv_index evicted;
    kv_events *events;
    tier_pack **packs;
    size_t pack_count;
    size_t pack_capacity;
    uint64_t bytes; /* of all packs, in any state */
    uint64_t ready_pages;
    uint64_t evictions;
    uint64_t latest_ns; /* the latest time of any pack whose table was authenticated */
    bool may_have_dead;
} pack_inventory;

/* Free it after a failure too. */
MUST_CHECK flashstore_status inventory_init(pack_inventory *self, kv_events *events);

void inventory_free(pack_inventory *self);

/* Orders packs by time. Every process gets the same order. */
int pack_id_compare(const kv_pack_id *a, const kv_pack_id *b);

static inline bool pack_is_dead(const tier_pack *pack)
{
    return pack->state == PACK_STORED && pack->live_bytes == 0;
}

/* Returns the bytes that a page adds to a pack: its data and its record. */
static inline uint64_t stored_bytes_of(uint32_t length, uint32_t piece_count)
{
    return length + kv_record_bytes(piece_count);
}

MUST_CHECK flashstore_status inventory_add_pack(pack_inventory *self, const kv_pack_id *id,
                                                uint64_t bytes, pack_state state, tier_pack **pack);

/* Moves the table into the pack, whose pages all start dead. A failure frees the table. */
MUST_CHECK flashstore_status pack_set_table(tier_pack *pack, kv_table *table);

/* Makes a foreign or unread pack dead, so that it gets deleted. */
void inventory_discard_pack(pack_inventory *self, tier_pack *pack);

/* Adds the pages of a pack that a refresh has found, except those in `removed`. Of two copies of a
 * page, the one in the later pack becomes live. Every process follows that rule, so two processes
 * never each delete the copy that the other keeps. */
void inventory_add_found_pages(pack_inventory *self, tier_pack *pack, const kv_index *removed);

/* Adds the pages of a pack that this handle has written. `references` has the entry of each record.
 * If an entry has lost its page meanwhile, the pack needs a purge. */
void inventory_add_written_pages(pack_inventory *self, tier_pack *pack,
                                 const entry_reference *references);

/* Counts the pack's live pages as used, last page first, and then the pages that its table lists as
 * used. */
void inventory_touch_pack(pack_inventory *self, const tier_pack *pack);

/* Drops the pack's pages, and frees the pack. */
void inventory_forget_pack(pack_inventory *self, tier_pack *pack);

/* Drops every page. */
void inventory_clear(pack_inventory *self);

void inventory_drop(pack_inventory *self, uint32_t entry);

/* Drops the live pages of a pack, and counts them as evicted. Returns whether there were any. */
bool inventory_drop_pages_of(pack_inventory *self, const tier_pack *pack, bool pinned_too);

/* Drops a page, but remembers its copy, since other handles find that until its pack is deleted. */
void inventory_evict(pack_inventory *self, uint32_t entry);

/* Makes an evicted copy live again, unless its pack is being deleted or needs a purge. */
void inventory_undo_eviction(pack_inventory *self, const kv_name *name);

/* Drops a page, and forgets its evicted copy too. */
void inventory_remove(pack_inventory *self, const kv_name *name);

/* Returns an entry's live copy, or NULL if the page is still being written or was dropped. */
static inline tier_page *inventory_page(const pack_inventory *self, uint32_t entry)
{
    return self->index.entries[entry].record;
}

static inline bool inventory_still_has(const pack_inventory *self, entry_reference reference)
{
    const kv_entry *entry = &self->index.entries[reference.entry];
    return entry_is_named(entry) && entry->version == reference.version;
}

/* Returns the entry of a page that has a live copy, or NO_ENTRY. */
uint32_t inventory_find_ready(const pack_inventory *self, const kv_name *name);

static inline bool inventory_last_read_failed(const pack_inventory *self, uint32_t entry)
{
    const tier_page *page = inventory_page(self, entry);
    return page && page->last_read_failed;
}

/* Counts a page as used. A later pack's table will tell other processes of the use. */
void inventory_use(pack_inventory *self, uint32_t entry);

/* Gives the names of up to `room` pages that were used since the last call, oldest use first.
 * Returns how many it gave. */
uint32_t inventory_take_used(pack_inventory *self, kv_name *names, uint32_t room);

#endif
