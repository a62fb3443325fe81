/* A capture is the state of one save or checkpoint, from its beginning to its commit. The passes
 * over its pages are in passes.h.
 *
 * One thread at a time may use a capture, but any thread may set `interrupted`. After a failure
 * other than STATUS_INTERRUPTED, only capture_end() may follow. */
#ifndef LIBFLASHSTORE_CHECKPOINT_CAPTURE_H
#define LIBFLASHSTORE_CHECKPOINT_CAPTURE_H

#include "libflashstore/checkpoint/base_tables.h"
#include "libflashstore/checkpoint/lineage.h"
#include "libflashstore/checkpoint/page_set.h"
#include "libflashstore/packs/page_writer.h"
#include "libflashstore/pipeline/progress.h"
#include "libflashstore/pipeline/stager.h"

/* Background work was asked to stop, and the capture can go on. No public call returns this. */
#define STATUS_INTERRUPTED ((flashstore_status)0x7fff)

static inline bool has_failed(flashstore_status status)
{
    return status != FLASHSTORE_OK && status != STATUS_INTERRUPTED;
}

typedef struct capture {
    flashstore_lineage *lineage;
    flashstore_checkpoint_options options; /* a save has no background, and so no limits */
    double start;
    page_set regions;
    page_set ciphertext;
    page_set blobs;
    stager stager;
    struct encoding_queue *encoding_queues; /* see page_encoder.h */
    base_tables base_tables;
    page_writer writer;
    uint64_t torn_pages_seen;
    bool is_precopied; /* a round has ended, or a sample has shown that none is needed */
    uint64_t ciphertext_round_bytes; /* what the last round of pre-copy read from sources */
    double paced_until;              /* the bandwidth limit holds background work until this time */
    atomic_bool interrupted;         /* asks background work to stop */
    pack_index *index;               /* the pages that the store is assumed to have */
    page_query query;                /* empty between searches */
    snapshot_part part;
    short_ids hints;          /* the packs that the new manifest names as hints */
    uint64_t last_generation; /* the lineage's, when the capture began */
    uint64_t damage_seen;
    uint64_t early_check_ends_ns;
    bool takes_leases;     /* set by the caller where a retry is costly or impossible */
    bool keeps_leases;     /* a part was handed over */
    uint32_t checks;       /* how often it has checked for lost objects, at a request each */
    index_effort indexing; /* the index upkeep that should follow the commit */
    bool has_forgotten;    /* the commit forgot a snapshot, so there is space to reclaim */
    bool keeps_objects;    /* a swap was sent, or a part handed over */
    bool can_retry;        /* the commit failed because of gc or damage, and a retry may succeed */
    progress progress;
    flashstore_stats stats;
} capture;

/* Takes the lineage's regions, and checks them. It does no I/O. */
MUST_CHECK flashstore_status capture_begin(flashstore_lineage *lineage,
                                           const flashstore_checkpoint_options *options,
                                           capture **begun);

/* Waits for the work that the application has queued on the regions' GPUs. */
MUST_CHECK flashstore_status capture_drain(const capture *self);

/* Catches up with the store, and gives the baseline the regions' names and sizes. A caller that
 * cannot retry sets `checks_objects`, to learn now which objects the store has lost. */
MUST_CHECK flashstore_status capture_prepare(capture *self, bool checks_objects);

/* Deletes what the capture has stored, so that it can be prepared again after a failure that came
 * before the last pass. */
void capture_start_over(capture *self);

/* Between pre-copy and the cut: takes the lineage's regions as they are now. */
MUST_CHECK flashstore_status capture_retake_regions(capture *self);

/* Takes the lineage's blobs as they are now. */
MUST_CHECK flashstore_status capture_take_blobs(capture *self);

/* Locates the blobs, and gives the baseline their names and sizes. */
MUST_CHECK flashstore_status capture_prepare_blobs(capture *self);

/* Reports `examined_bytes` as progress, less the bytes that are still on their way to storage. */
MUST_CHECK flashstore_status capture_report(capture *self, uint64_t examined_bytes);

/* Returns STATUS_INTERRUPTED if background work was asked to stop. */
MUST_CHECK flashstore_status capture_check_interruption(capture *self);

/* After a flush: waits until every pack is durable. */
MUST_CHECK flashstore_status capture_wait_for_packs(capture *self);

/* Once every page is sealed: makes the packs and the manifest durable. */
MUST_CHECK flashstore_status capture_make_durable(capture *self);

/* Commits a durable capture as the lineage's next generation, and updates the lineage's stats. */
MUST_CHECK flashstore_status capture_commit(capture *self, uint64_t *generation);

/* Hands a durable capture over as a part of a group's commit, instead of committing it. The lineage
 * owns the part's bytes until it makes another part. */
MUST_CHECK flashstore_status capture_hand_over(capture *self, flashstore_part *part);

/* Waits for what is under way, and deletes the objects of a snapshot that cannot have been
 * committed. Leaves this thread's error message as it is. NULL is fine. */
void capture_end(capture *self);

#endif
