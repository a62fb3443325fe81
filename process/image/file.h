/* A file of the image, and the region that stores it. */
#ifndef PROCESS_IMAGE_FILE_H
#define PROCESS_IMAGE_FILE_H

#include "process/failure.h"

#define REGION_PREFIX "image/"

/* Bytes that follow each other in the file and in its region. Between runs, a region has zeros. */
typedef struct image_run {
    uint64_t region_offset;
    uint64_t file_offset;
    uint64_t size;
} image_run;

typedef struct image_file {
    char region_name[80];
    uint8_t *bytes;
    size_t size;
    image_run *runs; /* in order */
    size_t run_count;
} image_file;

static inline const char *image_file_name(const image_file *self)
{
    return self->region_name + sizeof REGION_PREFIX - 1;
}

/* Maps a file for reading and writing, as one run. With a `new_size` that is not negative, it
 * creates the file. Close it after a failure too. */
MUST_CHECK flashstore_status image_file_open(image_file *self, int folder, const char *name,
                                             int64_t new_size);

void image_file_close(image_file *self);

/* The file must stay in place while it is a region. */
flashstore_region image_file_region(image_file *self);

#endif
