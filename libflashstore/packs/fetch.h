/* Plans reads from packs, and handles those that fail. A plan fills one slot with few, large reads.
 * page_reader.h decrypts the pages, and repacker.h moves them. For one thread. */
#ifndef LIBFLASHSTORE_PACKS_FETCH_H
#define LIBFLASHSTORE_PACKS_FETCH_H

#include "libflashstore/packs/index.h"
#include "libflashstore/pipeline/span.h"
#include "libflashstore/pipeline/transfer.h"

/* The pack of a wanted page that is all zeros. */
#define ZEROS_PACK UINT32_MAX

/* The span of a wanted page that is only checked or moved. */
#define NO_SPAN UINT32_MAX

enum {
    LONG_READ_BYTES = 1 << 20,
    READ_ALIGNMENT = 4096
};

typedef struct wanted_page {
    page_location location;
    span_page destination;
} wanted_page;

/* Zeroed, it is empty. `pages` is the caller's to free. */
typedef struct wanted_pages {
    wanted_page *pages;
    size_t count;
    size_t capacity;
} wanted_pages;

MUST_CHECK flashstore_status wanted_pages_add(wanted_pages *wanted, page_location location,
                                              span_page destination);

/* By pack and entry. */
MUST_CHECK flashstore_status wanted_pages_sort(wanted_pages *wanted);

/* The same, and keeps only one page for each location. */
MUST_CHECK flashstore_status wanted_pages_sort_unique(wanted_pages *wanted);

/* The pages must be sorted, and there must be some. NULL if none has that location. */
const wanted_page *wanted_pages_find(const wanted_pages *wanted, page_location location);

/* A reader or repacker calls this for each wanted page that did not arrive whole. `cause` is
 * FLASHSTORE_DAMAGED or _IO, with this thread's error message. `page_is_lost` is false if only the
 * page's padding was changed. Return FLASHSTORE_OK to go on. */
typedef flashstore_status page_damage_fn(void *context, const wanted_page *page,
                                         flashstore_status cause, bool page_is_lost);

typedef struct damage_handler {
    page_damage_fn *report;
    void *context;
} damage_handler;

/* Some pages of one pack. */
typedef struct pack_read {
    transfer transfer;
    struct fetch_plan *plan;
    const pack_table *table;
    const wanted_page *wanted;
    size_t wanted_count;
    uint32_t offset; /* of its first page in the slot */
    bool failed;     /* its pages have been reported, and are not in the slot */
} pack_read;

/* The pages lie in the slot in the order of the reads, each once and with its padding. */
typedef struct fetch_plan {
    struct fetch_plan *next; /* the caller's, as is the next */
    struct decoding *decoding;
    void *slot;
    pool *windows;       /* as in its limits */
    uint32_t slot_bytes; /* how much of the slot the plan uses */
    size_t wanted_count;
    size_t read_count;
    size_t started_reads;
    size_t ended_reads;
    flashstore_piece *pieces;
    size_t piece_count;
    pack_read reads[];
} fetch_plan;

/* The most that one plan takes. */
typedef struct fetch_limits {
    uint32_t pages;
    uint32_t keys; /* that its pages use */
    uint32_t slot_bytes;
    uint32_t reads;
    uint32_t read_bytes;    /* a read ends with the page that reaches this */
    bool keeps_packs_whole; /* a pack that is wanted whole may wait for the next slot */
    bool aligns_reads;      /* a long read may follow a gap, so that it can bypass the page cache */
    bool stops_at_encoded_pages; /* it ends before a pack that has some */
    pool *windows; /* optional: the slot is then a lane, which is filled through these */
} fetch_limits;

/* Plans reads for as many of the `count` sorted pages at `wanted` as fit, and at least one. None
 * may be in ZEROS_PACK. The caller frees the plan with free(). */
MUST_CHECK flashstore_status fetch_plan_create(pack_index *index, const fetch_limits *limits,
                                               const wanted_page *wanted, size_t count, void *slot,
                                               fetch_plan **plan);

/* Starts the plan's reads, for as long as the queue has fewer than `most_reads`. */
void fetch_start(fetch_plan *plan, transfer_queue *queue, size_t most_reads);

/* Handles a read that the queue has collected, and gives its plan. If the read failed in a way that
 * may concern only its pack, its pages are reported to `handler`. With no `handler`, the read is
 * only counted. */
MUST_CHECK flashstore_status fetch_take_read(transfer *ended, flashstore_status outcome,
                                             const damage_handler *handler, fetch_plan **plan);

static inline bool fetch_is_done(const fetch_plan *plan)
{
    return plan->ended_reads == plan->read_count;
}

/* Reports the read's wanted page `i`, and its repeats. `problem` ends "the page at byte N ...". */
MUST_CHECK flashstore_status fetch_report_page(const pack_read *read, size_t i, const char *problem,
                                               bool is_lost, const damage_handler *handler);

static inline bool page_padding_is_zero(const lane_batch *results, const batch_page *page)
{
    uint8_t any = 0;
    for (uint32_t i = page->length; i < padded_length(page->length); i++)
        any |= results->slot[page->offset + i];
    return any == 0;
}

/* Whether a read's wanted page is the same stored page as the one before it. */
static inline bool repeats_page(const wanted_page *wanted, size_t i)
{
    return i > 0 && wanted[i].location.entry == wanted[i - 1].location.entry;
}

#endif
