/* A batch's control memory: all that the kernels need besides the pages' bytes, and all that they
 * report. It is packed for each batch, so that one transfer takes it to the GPU and one brings the
 * results back. No CUDA call is made here. */
#ifndef GPU_CUDA_CONTROL_H
#define GPU_CUDA_CONTROL_H

#include "gpu/cuda/kernels/arguments.h"
#include "gpu/device.h"

/* Where each array starts, in order. The GPU has them all, the host those from `id_key` on. */
typedef struct control_layout {
    size_t prepared_keys;
    size_t id_key; /* the upload starts here */
    size_t print_key;
    size_t keys;
    size_t inputs; /* the keys end here; a hash_input or a block_input for each */
    size_t tickets_taken;
    size_t first_spans;
    size_t runs;
    size_t fragments;
    size_t first_tiles;
    size_t pages;
    size_t first_segments;
    size_t codings;
    size_t links;
    size_t tags; /* an encode has its results here */
    size_t ids;  /* the upload ends here */
    size_t checksums;
    size_t statuses;
    size_t end;
} control_layout;

typedef struct control {
    /* These fields are fixed for the life of a lane. */
    uint8_t *host;        /* pinned; room for the largest layout from `id_key` on */
    uint8_t *host_mapped; /* the address of `host` for kernels, or NULL */
    uint8_t *gpu;         /* room for all of the largest layout */
    uint8_t *buffer;
    uint8_t *short_blocks; /* pinned: a block for each part of a batch that uses windows; or NULL */
    warp_result *warp_results;
    uint32_t warp_capacity;
    const fingerprint_key *print_key; /* the device's, in host memory */
    /* These fields describe the current batch. */
    control_layout layout;
    size_t results; /* where the download starts; the host must not see what precedes */
    uint32_t input_count;
    uint32_t id_count;
    bool has_runs;            /* the batch is a scan */
    bool has_long_inputs;     /* that take several warps */
    fingerprint_entry *table; /* or NULL */
    prepare_arguments prepare;
    cipher_arguments cipher;
    move_arguments move;
    block_arguments blocks;
    coding_arguments coding;
} control;

/* The layout of a batch that is as large as `shape` in every way. */
control_layout control_largest_layout(const lane_shape *shape);

/* How many warps' results a lane of this shape has room for. That bounds a launch on long pages. */
uint32_t control_warp_capacity(const lane_shape *shape);

/* Where the host has the array at `offset` of the layout. */
void *control_on_host(const control *self, size_t offset);

/* The address of that host memory for kernels, or NULL if they cannot reach it. */
void *control_mapped(const control *self, size_t offset);

/* Lays out a checked batch in the host's copy, and fills in the kernels' arguments. */
void control_pack(control *self, const lane_batch *work, lane_task task, const secret_key *id_key);

/* The same for blocks. Without `new_keys` the keys are left out, and the upload starts after them.
 */
void control_pack_blocks(control *self, const lane_batch *work, bool sealing, bool new_keys);

/* The launch that hashes the inputs from `first` on. A batch of long pages takes several. */
hash_arguments control_hash_launch(const control *self, uint32_t first);

/* The GPU sums a part's whole checksum blocks, and the host what is left over. */
typedef struct sealed_part {
    checksum_arguments whole;
    const uint8_t *rest_on_gpu;
    uint8_t *rest_on_host;
    size_t rest_bytes;
} sealed_part;

/* Describes the parts of a seal, and returns how many. A batch with a slot is one part. */
uint32_t control_sealed_parts(const control *self, const lane_batch *work,
                              sealed_part parts[MAX_BATCH_PARTS]);

/* Copies the downloaded results into the batch. */
void control_unpack(const control *self, lane_batch *work, lane_task task);

/* Wipes the keys in the host's copy. */
void control_wipe_keys(const control *self);

#endif
