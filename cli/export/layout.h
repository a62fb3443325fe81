/* Lays tensors out as one safetensors file, and says where each byte of their shards goes. It does
 * no I/O. */
#ifndef CLI_EXPORT_LAYOUT_H
#define CLI_EXPORT_LAYOUT_H

#include "failure.h"

#include <jansson.h>

enum {
    MAX_AXES = 16
};

/* A region that holds a block of a tensor, in row-major order. */
typedef struct placed_shard {
    uint32_t rank;
    const char *region;
    uint64_t size;
    uint64_t start;     /* in the file, of its first byte */
    uint64_t run_bytes; /* that lie together in the file too */
    /* The axes that count the runs, the outermost first. A whole tensor has none. */
    size_t axis_count;
    uint64_t lengths[MAX_AXES];
    uint64_t strides[MAX_AXES]; /* in bytes of the file */
} placed_shard;

typedef struct file_layout {
    char *header; /* with its length before it */
    size_t header_bytes;
    uint64_t file_bytes;
    /* By rank and then region, and none is empty. A region of tied tensors has several. */
    placed_shard *shards;
    size_t shard_count;
    size_t shard_capacity;
} file_layout;

/* Fills a zeroed layout, which the caller frees, after a failure too. `tensors` is that of
 * chosen_weights, and must outlive it. A tensor that safetensors cannot hold is refused by name. */
MUST_CHECK flashstore_status layout_make(json_t *tensors, file_layout *layout);

/* Returns where the shard's byte `offset` lies in the file, and lowers `*size` to the number of
 * bytes that follow it there. */
uint64_t layout_place(const placed_shard *shard, uint64_t offset, size_t *size);

void layout_free(file_layout *layout);

#endif
