/* One snapshot in the making: its pages are found and stored, and then it is committed. For one
 * thread at a time. After any failure, only capture_end() may follow. */
#ifndef LIBFLASHSTORE_CHECKPOINT_CAPTURE_H
#define LIBFLASHSTORE_CHECKPOINT_CAPTURE_H

#include "libflashstore/checkpoint/lineage.h"
#include "libflashstore/pipeline/pack_writer.h"
#include "libflashstore/pipeline/progress.h"

typedef struct capture {
    flashstore_lineage *lineage;
    span_list spans; /* one for each member, in order */
    /* For each span, a bitmap of the pages whose id in the baseline is not known to be stored. */
    uint64_t **unsure;
    pack_writer writer;
    object_reference manifest;
    bool keeps_objects; /* a swap was sent */
    progress progress;
    flashstore_stats stats;
} capture;

/* Checks the regions, and shapes the baseline like them. */
MUST_CHECK flashstore_status capture_begin(flashstore_lineage *lineage, const progress *reports,
                                           capture **begun);

/* Scans the regions, and seals each page that changed and is not yet stored. */
MUST_CHECK flashstore_status capture_pages(capture *self);

/* Makes the baseline, as it now is, the lineage's next generation. */
MUST_CHECK flashstore_status capture_commit(capture *self);

/* Waits for what is under way, and deletes the objects of a snapshot that cannot have been
 * committed. Leaves this thread's error message as it is. NULL is fine. */
void capture_end(capture *self);

#endif
