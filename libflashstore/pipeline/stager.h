/* Copies pages aside, within their devices' own memory, to be sealed later. For one thread at a
 * time. */
#ifndef LIBFLASHSTORE_PIPELINE_STAGER_H
#define LIBFLASHSTORE_PIPELINE_STAGER_H

#include "libflashstore/pipeline/lane_queue.h"
#include "libflashstore/pipeline/span.h"

/* What one workspace has staged: these pages, one after another, each at an aligned address. */
typedef struct staged_pages {
    workspace *space;
    staging_area *area; /* NULL if there is none to be had */
    uint64_t used_bytes;
    span_page *pages;
    size_t count;
    size_t capacity;
} staged_pages;

typedef struct stager {
    const span_list *spans;
    staged_pages devices[MAX_DEVICES];
    size_t device_count;
    uint64_t staged_bytes;
    lane_queue lanes;
} stager;

/* Takes staging memory and lanes for the spans' workspaces, which can be slow. Without memory to
 * spare, it stages nothing there. */
MUST_CHECK flashstore_status stager_open(stager *self, const span_list *spans);

/* Waits for what is running, and gives the memory back. Fine on a zeroed or closed one. */
void stager_close(stager *self);

uint64_t stager_capacity(const stager *self, const workspace *space);

/* Starts to copy the first of `count` pages, which are in `space`: as many as fit, `*taken`. */
MUST_CHECK flashstore_status stager_add(stager *self, workspace *space, const span_page *pages,
                                        size_t count, size_t *taken);

/* Waits for the copies, and returns the first failure, `so_far` included. */
MUST_CHECK flashstore_status stager_finish(stager *self, flashstore_status so_far);

#endif
