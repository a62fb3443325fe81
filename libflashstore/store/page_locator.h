/* Finds the locations of the pages that a reader wants, and loads the tables that this needs. For
 * one thread. */
#ifndef LIBFLASHSTORE_STORE_PAGE_LOCATOR_H
#define LIBFLASHSTORE_STORE_PAGE_LOCATOR_H

#include "libflashstore/packs/fetch.h"
#include "libflashstore/store/page_lookup.h"

/* The location of a wanted page that has not been found yet. */
#define UNLOCATED ((page_location){.pack = ZEROS_PACK - 1})

typedef struct page_locator {
    flashstore *store;
    pack_index *index;       /* held; the caller takes and releases it */
    const span_list *spans;  /* the wanted pages' destinations are in these */
    const snapshot_map *map; /* the spans' regions belong to this map */
    held_pages held;         /* optional; a delta on such a page needs no stored base */
} page_locator;

/* Locates as many of the unlocated pages as it can without I/O. */
MUST_CHECK flashstore_status locator_find_known(const page_locator *self, wanted_page *pages,
                                                size_t count);

/* Locates all the unlocated pages of some lists, or fails and names one that is lost. If the
 * locator's index is replaced meanwhile, every page is located again. */
MUST_CHECK flashstore_status locator_find_all(page_locator *self, const wanted_pages *lists,
                                              size_t list_count);

/* Takes the store's newest index, and locates every page of the lists in that. */
MUST_CHECK flashstore_status locator_find_again(page_locator *self, const wanted_pages *lists,
                                                size_t list_count);

/* Puts a page's region and offset before this thread's message. */
MUST_CHECK flashstore_status fail_in_region(const span_list *spans, span_page at,
                                            flashstore_status cause);

#endif
