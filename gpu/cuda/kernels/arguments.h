/* What the kernels take. Plain data, shared by C and CUDA; pointers are as the GPU has them. */
#ifndef GPU_CUDA_KERNELS_ARGUMENTS_H
#define GPU_CUDA_KERNELS_ARGUMENTS_H

#include "gpu/batch.h"
#include "gpu/math/blake3_tree.h"
#include "gpu/math/gcm.h"

enum {
    HASH_THREADS = 128,
    CIPHER_THREADS = 512,
    MOVE_THREADS = 256,
    CHECKSUM_THREADS = 128,
    CODING_THREADS = 256,
    CODING_WARPS = CODING_THREADS / WARP_THREADS,
    /* What one warp gathers or scatters. */
    TILE_BYTES = 8 << 10
};

/* Items of uneven size, cut into units of equal work that are numbered consecutively. An item's
 * units run from its entry in `first_units` to the next item's. */
typedef struct work_list {
    const uint32_t *first_units;
    uint32_t item_count;
    uint32_t unit_count;
} work_list;

typedef struct hash_input {
    const uint8_t *bytes;
    uint32_t length;
    uint32_t warps_done; /* 0 at the launch */
} hash_input;

/* The pages of one of a scan's inputs. They lie side by side, and each has the input's length. */
typedef struct page_run {
    uint32_t page_count;
    uint32_t first_id;
    uint32_t first_entry;
} page_run;

/* The fingerprint and the id of the same bytes. It is empty while the fingerprint is zeros. */
typedef struct fingerprint_entry {
    fingerprint print;
    blake3_value id;
} fingerprint_entry;

/* What a warp makes of its part of a page that takes several warps. */
typedef struct warp_result {
    fingerprint print;
    blake3_subtree tree;
} warp_result;

typedef struct hash_arguments {
    /* A unit is a span, for one thread. A page lies within one warp's units, or else has whole
     * warps to itself; threads beyond its spans idle. */
    work_list spans;
    hash_input *inputs;
    const blake3_value *key;
    warp_result *results; /* room for one from each warp */
    blake3_value *ids;
    fingerprint_entry *table;         /* or NULL */
    const fingerprint_key *print_key; /* NULL exactly if there is no table */
    const page_run *runs; /* for each input; NULL if each is one page, with its own number's id */
    /* The launch only compares the fingerprints of pages that take several warps. With a table,
     * such a launch must come first if there are any. */
    bool only_recalls_long_pages;
} hash_arguments;

typedef struct prepare_arguments {
    const quad *keys; /* two for each */
    gcm_key *prepared;
    uint32_t key_count;
} prepare_arguments;

typedef struct cipher_arguments {
    work_list segments; /* of the pages */
    const batch_page *pages;
    const gcm_key *keys;
    uint8_t *buffer; /* laid out as the slot is */
    quad *tags;      /* zeros at the launch */
    bool sealing;
} cipher_arguments;

/* A block_place, as a kernel has it. */
typedef struct block_input {
    uint32_t block;
    uint32_t first_fragment;
    uint32_t fragment_count;
    uint32_t segments_done; /* 0 at the launch */
} block_input;

typedef struct block_arguments {
    cipher_arguments cipher;
    const block_fragment *layout;
    block_input *inputs;
    uint32_t *tickets_taken; /* 0 at the launch */
    uint32_t *statuses;
} block_arguments;

typedef struct move_arguments {
    work_list tiles; /* of the fragments */
    const fragment *fragments;
    /* Or NULL, and then each fragment's `page` is its offset in units of PAGE_ALIGNMENT. */
    const batch_page *pages;
    uint8_t *buffer;
    /* The rest is for scattering, which first compares each page's tag and id with the computed
     * ones. */
    const quad *tags;
    const blake3_value *ids;
    uint32_t *statuses;
    uint32_t page_count;
} move_arguments;

typedef struct coding_arguments {
    const batch_page *pages;
    const page_coding *codings;
    uint8_t *buffer;
    uint32_t coded_count;
    /* For encoding. */
    uint8_t *output;
    uint32_t *output_bytes; /* 0 at the launch */
    encoded_page *encoded;
    /* For decoding. */
    uint32_t stored_count;
    const uint32_t *links;
    quad *tags;
    uint32_t *statuses;
} coding_arguments;

/* One of the two ends is pinned host memory. */
typedef struct copy_arguments {
    quad *to;
    const quad *from;
    uint32_t count;
} copy_arguments;

typedef struct checksum_arguments {
    const quad *buffer;
    quad *checksums;
    uint32_t block_count;
} checksum_arguments;

#endif
