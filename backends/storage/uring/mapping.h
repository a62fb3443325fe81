/* Maps part of a file, so that a file which is cut short meanwhile cannot crash the
 * process. While any such mapping is open, a handler takes the SIGBUS that it raises, and passes
 * every other on to the application's. Thread-safe. */
#ifndef BACKENDS_STORAGE_URING_MAPPING_H
#define BACKENDS_STORAGE_URING_MAPPING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct file_mapping {
    uint8_t *bytes;
    uint64_t offset; /* in the file, of those bytes */
    uint64_t end;
    struct guard *guard;
} file_mapping;

/* Maps the bytes from `start` up to `end`, which are to be read or written once and in order.
 * Returns false if they cannot be mapped safely, or FLASHSTORE_MAPPED_IO is 0. */
bool mapping_open(int file, uint64_t start, uint64_t end, bool writes, file_mapping *mapping);

/* Returns the memory of a range of the file, with its pages mapped in. */
uint8_t *mapping_reach(const file_mapping *mapping, uint64_t offset, size_t size);

/* Returns false if some of the file was gone when it was reached, or there was no room for it. Then
 * bytes were read as zeros, or written nowhere. */
bool mapping_close(const file_mapping *mapping);

#endif
