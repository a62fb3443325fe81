/* A batch of pages, as a device takes it and gives it back. Plain data, shared by C and CUDA. */
#ifndef GPU_BATCH_H
#define GPU_BATCH_H

#include <flashstore/status.h>

#include "format/checksum.h"
#include "format/encoding.h"

/* As a fragment's page, when opening: fill the fragment with zeros. */
#define ZERO_PAGE UINT32_MAX

/* What a table of fingerprints takes for each page. */
#define FINGERPRINT_ENTRY_BYTES 64

/* The longest page of which a scan takes a run in one fragment. */
#define MAX_RUN_PAGE_BYTES (128 << 10)

enum {
    MAX_BATCH_PARTS = 4,
    MAX_CODED_PAGES = 2048 /* that one batch encodes or decodes */
};

/* A piece of a page, at its place in the application's memory. Any alignment; never empty. */
typedef struct fragment {
    uint64_t address; /* in the device's memory, or an offset in a stream */
    uint32_t length;
    uint32_t page;        /* an index into the batch's pages */
    uint32_t page_offset; /* where in that page it lies */
    /* 0 for memory. Other values go to batch.streams, and work only on the host. */
    uint32_t stream;
} fragment;

/* A piece of a page in paged memory. Every block has the same piece, `stride` bytes after the last
 * block's. Any alignment; never empty. */
typedef struct block_fragment {
    uint64_t address; /* in block 0 */
    uint64_t stride;  /* from one block to the next */
    uint32_t length;
    uint32_t page_offset;
} block_fragment;

/* Where a page of a block lies, in the clear and sealed. */
typedef struct block_place {
    /* Lies in memory from slot_allocate() or allocate(), and is not trusted. Zeros follow it up to
     * a multiple of PAGE_ALIGNMENT. */
    uint8_t *ciphertext;
    uint32_t block;
    uint32_t first_fragment; /* these, of the batch's layout, cover the page exactly and in order */
    uint32_t fragment_count;
} block_place;

/* A CUDA event, recorded on one of the application's streams. */
typedef struct stream_event stream_event;

typedef enum page_status {
    PAGE_GOOD = 0,
    PAGE_BAD_TAG = 1,
    PAGE_BAD_ID = 2 /* the tag holds, but the plaintext has another id */
} page_status;

typedef struct batch_page {
    page_id id;
    uint8_t tag[TAG_BYTES];
    uint8_t nonce[NONCE_BYTES];
    uint32_t offset;   /* of its ciphertext in the slot: a multiple of PAGE_ALIGNMENT */
    uint32_t length;   /* from 1 to MAX_PAGE_BYTES */
    uint32_t key;      /* an index into the batch's keys */
    uint32_t status;   /* a page_status */
    uint32_t encoding; /* a page_encoding. A seal may leave out the id of an encoded page. */
} batch_page;

/* How to encode or decode a page. */
typedef struct page_coding {
    uint64_t base; /* an address in the device's memory, or an offset in a stream; or 0 */
    /* For encoding. The base is then in memory, and aligned as pages are. */
    uint8_t delta_encoding; /* or ENCODING_PLAIN, to try no delta; so is the next */
    uint8_t float_encoding;
    bool replaces_base; /* the page is afterwards copied to `base` */
    uint32_t most_delta_bytes;
    /* For decoding. */
    uint32_t base_stream; /* as in a fragment */
    uint32_t first_link;
    uint32_t link_count;
} page_coding;

typedef struct encoded_page {
    uint32_t encoding; /* with ENCODING_PLAIN, nothing was written */
    uint32_t length;
    uint32_t offset;      /* in the output */
    uint32_t delta_bytes; /* what a delta takes or would take, if one was tried */
} encoded_page;

/* Reads and writes bytes that are not in memory. Called from many threads at once. */
typedef struct stream_access {
    flashstore_status (*read)(void *context, uint32_t stream, uint64_t offset, void *buffer,
                              size_t size);
    flashstore_status (*write)(void *context, uint32_t stream, uint64_t offset, const void *buffer,
                               size_t size);
    void *context;
} stream_access;

/* The lane owns the arrays, which lie in private memory and are sized by its shape. Pages come in
 * order of offset and do not overlap. Fragments come in order of page, so those of ZERO_PAGE come
 * last. */
typedef struct lane_batch {
    fragment *fragments;
    uint32_t *repeats; /* for each of a scan's fragments: see LANE_SCAN. Zeros at first. */
    batch_page *pages;
    secret_key *keys;
    page_id *ids;        /* a scan's result: one for each of its pages */
    checksum *checksums; /* a seal's result: one for each checksum block of the slot's bytes */
    uint32_t fragment_count;
    uint32_t page_count;
    uint32_t key_count;
    uint8_t *slot;       /* not trusted: it holds ciphertext alone, and can change at any moment */
    uint32_t slot_bytes; /* the bytes in use: a multiple of PAGE_ALIGNMENT that covers every page */
    /* On a GPU, in place of a slot: windows move the ciphertext, before an open or after a seal. */
    bool uses_windows;
    /* Such a seal's bytes are in parts, which end at these offsets, between pages. Each part has
     * its own checksum blocks, and their sums follow one another. */
    uint32_t part_count;
    uint32_t part_ends[MAX_BATCH_PARTS];
    stream_access streams;
    /* For a scan: the address of a table of fingerprints, or 0, and how many entries it has. */
    uint64_t fingerprints;
    uint32_t fingerprint_count;
    uint64_t staging; /* where a stage copies to, in the device's memory; aligned as pages are */
    /* If not 0, this scan or seal is background work, and a GPU runs each of its kernels on at most
     * this many SMs. Except for blocks, it also runs them one at a time. */
    uint32_t background_multiprocessors;
    /* These five are only for encoding and decoding. */
    page_coding *codings;
    encoded_page *encoded;
    uint32_t *links; /* indexes into the batch's pages; at most as many as the lane takes */
    uint32_t link_count;
    uint32_t stored_count; /* so many of a decode's pages are stored ones */
    /* The rest is only for the tasks on blocks, which use no slot. The caller owns `layout`, which
     * has `fragment_count` fragments. `places` has an item for each page. */
    const block_fragment *layout;
    block_place *places;
    const stream_event *after_event; /* or NULL; the blocks are not touched before it is reached */
    /* Or NULL. If it is set, a GPU waits for that lane's last batch, and not for `after_event`. */
    const struct lane *after_lane;
    bool spin_to_wait; /* lane_wait() spins, which takes a core but returns sooner */
} lane_batch;

#endif
