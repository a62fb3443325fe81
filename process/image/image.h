/* CRIU's image of the program, which is plaintext. It lies in a file system of its own, in memory
 * that is never swapped. That is mounted nowhere, and ends with its last descriptor. */
#ifndef PROCESS_IMAGE_IMAGE_H
#define PROCESS_IMAGE_IMAGE_H

#include <jansson.h>

#include "process/failure.h"

typedef struct image {
    int folder;
    struct image_file *files; /* mapped */
    size_t file_count;
} image;

/* Close it after a failure too. */
MUST_CHECK flashstore_status image_create(image *self);

/* Takes its regions out of `lineage`, which may be NULL. */
void image_close(image *self, flashstore_lineage *lineage);

/* Adds a region for each file, which is `written_in_steps`. */
MUST_CHECK flashstore_status image_add_regions(image *self, flashstore_lineage *lineage,
                                               uint32_t page_bytes);

/* Of the files that have regions. */
uint64_t image_bytes(const image *self);

/* Their names and sizes. NULL without memory. */
json_t *image_describe(const image *self);

/* Restores the files of that description to an empty image, through a lineage without regions. */
MUST_CHECK flashstore_status image_restore(image *self, json_t *description,
                                           flashstore_lineage *lineage, uint64_t generation,
                                           uint32_t page_bytes,
                                           const flashstore_restore_options *options);

#endif
