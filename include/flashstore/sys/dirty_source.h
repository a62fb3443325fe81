/* The dirty source plug-in: says where a region may have been written, so that a checkpoint scans
 * only there. Page ids still decide what is stored, so reporting too much only costs time. A write
 * that it never reports is missing from the snapshots: check a new source with an audit. */
#ifndef FLASHSTORE_SYS_DIRTY_SOURCE_H
#define FLASHSTORE_SYS_DIRTY_SOURCE_H

#include <flashstore/status.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct flashstore_dirty_request flashstore_dirty_request;
struct flashstore_dirty_request {
    size_t struct_size;
    const char *name; /* of the region */
    void *base;
    uint64_t size;
    /* The same for all the regions that are asked before one scan; never 0, and never used again.
     */
    uint64_t scan;
    /* True at a cut or in a save, when nothing writes; false in pre-copy. */
    bool paused;
    /* Call it for each range, counted from the region's start. What lies past its end is ignored.
     */
    void (*report)(flashstore_dirty_request *request, uint64_t offset, uint64_t size);
};

typedef struct flashstore_dirty_source {
    size_t struct_size;
    void *context;
    /* Reports every write that it has not forgotten. The library keeps what is reported until it
     * has read those pages, even if the checkpoint fails. So the source may forget a write once it
     * has reported it, but, unless `paused`, only if that write has finished: the read follows at
     * once. A failure or an overflow, returned as any status but FLASHSTORE_OK, makes the whole
     * region dirty. Called from any thread, one call at a time for a region. */
    flashstore_status (*collect)(void *context, flashstore_dirty_request *request);
    /* Optional: called once, when a region that was added with it is removed or its lineage closed.
     */
    void (*close)(void *context);
} flashstore_dirty_source;

#ifdef __cplusplus
}
#endif

#endif
