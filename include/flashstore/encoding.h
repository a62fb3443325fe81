/* Storing pages in fewer bytes: as compressed floats, or as deltas on the lineage's last snapshot.
 * Both are lossless, and every reader handles them without being told. Both are off by default,
 * because the sizes of encoded pages tell the storage something of their contents. */
#ifndef FLASHSTORE_ENCODING_H
#define FLASHSTORE_ENCODING_H

#include <flashstore/snapshot.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct flashstore_encoding {
    size_t struct_size;
    /* Codes the exponents of the regions whose `element` is a float. */
    bool compress;
    /* Stores only the changed elements of a page, if they are few. To find them a save needs the
     * page as it was, and so keeps a copy of the regions in host memory, as ciphertext. What that
     * copy lacks, as after a restart or for a streamed region, it reads from the store. */
    bool deltas;
    /* Keeps no such copy, and always reads from the store. For a handle that saves only once. */
    bool bases_from_store;
    /* Keeps the copy of a GPU's regions on that GPU, so that no base crosses the link. It takes as
     * much memory as they do, beyond gpu_buffer_bytes. What finds no room goes to host memory. */
    bool bases_on_gpu;
} flashstore_encoding;

/* Chooses how later saves and checkpoints through this handle store their pages. A page that would
 * not shrink is stored plain. NULL turns encoding off. The encoder takes up to 128 MiB of
 * the store's gpu_buffer_bytes on each GPU that has regions, and 64 MiB for those on the host. */
FLASHSTORE_CHECKED flashstore_status flashstore_lineage_encode(flashstore_lineage *lineage,
                                                               const flashstore_encoding *encoding);

typedef struct flashstore_encoded_usage {
    size_t struct_size;
    uint64_t compressed_pages;
    uint64_t compressed_plain_bytes; /* what they would take if they were plain */
    uint64_t compressed_bytes;
    uint64_t delta_pages;
    uint64_t delta_plain_bytes;
    uint64_t delta_bytes;
} flashstore_encoded_usage;

/* Adds up the store's encoded pages. It reads the tables of the packs that have some, and leaves
 * out any that is damaged. */
FLASHSTORE_CHECKED flashstore_status flashstore_usage_encoded(flashstore *store,
                                                              flashstore_encoded_usage *usage);

/* The same for the pages of `to` that are not the same in `from`, which may be NULL. Both must be
 * of one store. A page counts once for each place that has it, and without its bases. */
FLASHSTORE_CHECKED flashstore_status
flashstore_snapshot_changes_encoded(const flashstore_snapshot *from, const flashstore_snapshot *to,
                                    flashstore_encoded_usage *usage);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
FLASHSTORE_WRAP(flashstore_lineage_encode,
    (flashstore_lineage *lineage, const flashstore_encoding *encoding),
    (lineage, encoding), FLASHSTORE_INPUT(flashstore_encoding, encoding))
#define flashstore_lineage_encode flashstore_lineage_encode_sized
FLASHSTORE_WRAP(flashstore_usage_encoded, (flashstore *store, flashstore_encoded_usage *usage),
    (store, usage), FLASHSTORE_OUTPUT(usage))
#define flashstore_usage_encoded flashstore_usage_encoded_sized
FLASHSTORE_WRAP(flashstore_snapshot_changes_encoded,
    (const flashstore_snapshot *from, const flashstore_snapshot *to,
     flashstore_encoded_usage *usage),
    (from, to, usage), FLASHSTORE_OUTPUT(usage))
#define flashstore_snapshot_changes_encoded flashstore_snapshot_changes_encoded_sized
/* clang-format on */
#endif

#endif
