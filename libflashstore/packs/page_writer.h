/* Seals pages into new packs on their devices, many at a time, and remembers the pages so that none
 * is stored twice. For one thread at a time. */
#ifndef LIBFLASHSTORE_PACKS_PAGE_WRITER_H
#define LIBFLASHSTORE_PACKS_PAGE_WRITER_H

#include "libflashstore/packs/builder.h"
#include "libflashstore/packs/table_set.h"
#include "libflashstore/pipeline/lane_queue.h"
#include "libflashstore/pipeline/workspace.h"

typedef struct page_writer {
    table_set packs; /* every page that was added, whether stored yet or not */
    /* Counts the pages that changed between their scan and their sealing. Each is stored under its
     * new id, so `packs` no longer finds the id that was given. An encoder counts here too. */
    uint64_t torn_pages;
    uint64_t added_bytes; /* of pages */
    pack_builder builder;
    uint32_t background_multiprocessors; /* the caller sets it; see gpu/batch.h */
    bool may_use_windows;                /* set by the caller, before the first page */
    /* The rest is the writer's. */
    stream_access streams;
    struct new_batch *filling; /* a list, with at most one batch for each workspace */
    lane_queue lanes;
} page_writer;

/* The writer must stay in place. */
void page_writer_init(page_writer *writer, const flashstore_storage *storage, const keyring *keys,
                      stream_access streams);

/* Waits for all that is under way. With `remove_packs`, deletes what it wrote, as far as it can.
 * Leaves this thread's error message as it is. */
void page_writer_free(page_writer *writer, bool remove_packs);

/* Starts to allocate, in the background, what storing so many bytes will take. */
void page_writer_expect(const page_writer *writer, workspace *space, uint64_t bytes);

/* Stores the page at `source`, unless a page with that id was added before. Its bytes may be read
 * until page_writer_flush() returns. After any failure, only page_writer_free() may follow. */
MUST_CHECK flashstore_status page_writer_add(page_writer *writer, workspace *space,
                                             const fragment *source, const page_id *id);

/* The same for the bytes that a page with that id was encoded to. Nothing may write to them. */
MUST_CHECK flashstore_status page_writer_add_encoded(page_writer *writer, workspace *space,
                                                     const fragment *source, const page_id *id,
                                                     const page_form *form);

/* The next three are for a caller that fills a pack itself. The first starts a draft whose table is
 * in `packs`, under `*number`. */
MUST_CHECK flashstore_status page_writer_begin_draft(page_writer *writer, uint32_t key_room,
                                                     uint32_t page_room, pack_draft *draft,
                                                     uint32_t *number);

/* Adds a page to that draft, and to `added_bytes`. */
MUST_CHECK flashstore_status page_writer_add_entry(page_writer *writer, pack_draft *draft,
                                                   uint32_t number, const pack_entry *entry,
                                                   uint32_t key_number);

/* Frees the room that a full draft has not used. */
MUST_CHECK flashstore_status page_writer_shrink_draft(pack_draft *draft);

/* Moves finished work along, without waiting. */
MUST_CHECK flashstore_status page_writer_poll(page_writer *writer);

/* Seals all that was added, and starts to put it. */
MUST_CHECK flashstore_status page_writer_flush(page_writer *writer);

/* After a flush: waits for one more pack to be durable, or sets `*all_durable`. */
MUST_CHECK flashstore_status page_writer_wait(page_writer *writer, bool *all_durable);

#endif
