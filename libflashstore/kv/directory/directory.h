/* Decides which page is in which slot: an index for each group, whose entries are its slots. It
 * touches no GPU and no data. Not thread-safe. */
#ifndef LIBFLASHSTORE_KV_DIRECTORY_DIRECTORY_H
#define LIBFLASHSTORE_KV_DIRECTORY_DIRECTORY_H

#include "libflashstore/kv/directory/index.h"
#include "libflashstore/kv/events.h"
#include "libflashstore/kv/geometry.h"

/* Zeroed, it is empty. */
typedef struct kv_directory {
    kv_index *indexes;
    uint32_t group_count;
    kv_events *events;
    uint64_t ready_pages;
    uint64_t evictions;
} kv_directory;

/* The geometry's slots are dealt. `events` must outlive it. Free it after a failure too. */
MUST_CHECK flashstore_status kv_directory_init(kv_directory *self, const kv_geometry *geometry,
                                               kv_events *events);

void kv_directory_free(kv_directory *self);

/* The functions below take a page by its group and its slot. The pointer holds until a slot is
 * next reserved. */
static inline kv_entry *kv_directory_entry(const kv_directory *self, const flashstore_kv_page *page)
{
    return &self->indexes[page->group].entries[page->slot];
}

/* If the page is there, ready or filling, gives it its slot and version, and returns its entry. */
kv_entry *kv_directory_find(const kv_directory *self, const kv_name *name,
                            flashstore_kv_page *page);

/* One batch's reservations. It starts zeroed, but for the first field. */
typedef struct kv_reserving {
    bool keeps_parents; /* otherwise a page's parent may be evicted before it */
    /* Then a group that has refused a page refuses its tail too, which would evict their prefix. */
    bool is_full[FLASHSTORE_KV_MAX_GROUPS];
} kv_reserving;

/* As flashstore_kv_directory_reserve(), but a page that is there gets its slot and version too. */
flashstore_kv_place kv_directory_reserve(kv_directory *self, const kv_label *label,
                                         kv_reserving *batch, flashstore_kv_page *page);

/* Counts the pages that have a version as used, and the first of them as used last. */
void kv_directory_touch(kv_directory *self, const flashstore_kv_page *pages, size_t count);

/* Makes a page ready, unless it was dropped meanwhile. Returns whether it is. */
bool kv_directory_commit(kv_directory *self, const flashstore_kv_page *page);

void kv_directory_unpin(kv_directory *self, const flashstore_kv_page *page);
void kv_directory_drop(kv_directory *self, const flashstore_kv_page *page);
void kv_directory_remove(kv_directory *self, const kv_name *name, uint32_t group);
void kv_directory_clear(kv_directory *self);
void kv_directory_stat(const kv_directory *self, flashstore_kv_stats *stats);

#endif
