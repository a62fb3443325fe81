/* The ciphertext source plug-in: hands over a region as the copy engine of a confidential GPU has
 * encrypted it. Those bytes are stored unchanged, and never decrypted to be saved. Their keys are
 * kept, under the store's own, for as long as a snapshot uses them.
 *
 * The library cannot see what changed in such a region. It asks for what the region's tracking
 * reports or, with none, for all of it at each cut. Restoring needs no source. */
#ifndef FLASHSTORE_SYS_CIPHERTEXT_SOURCE_H
#define FLASHSTORE_SYS_CIPHERTEXT_SOURCE_H

#include <flashstore/status.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FLASHSTORE_MAX_MESSAGE_BYTES (2 << 20)
#define FLASHSTORE_MAX_KEY_BUNDLES 1024 /* in one delivery */

/* Several may have one version, as the keys of different channels do. Each message of that version
 * is then checked against its tag to find its own. */
typedef struct flashstore_key_bundle {
    uint32_t version;
    uint8_t key[32];
    uint8_t iv_mask[12];
} flashstore_key_bundle;

typedef enum flashstore_message_kind {
    /* AES-256-GCM with no associated data, whose nonce is `iv` xor its bundle's mask. */
    FLASHSTORE_MESSAGE_SEALED = 1,
    FLASHSTORE_MESSAGE_PLAIN = 2, /* in the clear, for the library to seal; of any size */
    FLASHSTORE_MESSAGE_ABSENT = 3 /* restored as zeros; of any size, and with no data */
} flashstore_message_kind;

typedef struct flashstore_message {
    uint64_t offset; /* in the region */
    uint64_t size;
    const void *data; /* in host memory */
    uint32_t kind;    /* a flashstore_message_kind */
    uint32_t key_version;
    uint8_t iv[12];
    uint8_t tag[16];
} flashstore_message;

typedef struct flashstore_ciphertext_request flashstore_ciphertext_request;
struct flashstore_ciphertext_request {
    size_t struct_size;
    const char *name; /* of the region */
    void *base;
    /* The range that is asked for. It starts at a multiple of the store's page size. */
    uint64_t offset;
    uint64_t size;
    /* True at a cut or in a save, when nothing writes; false in pre-copy. */
    bool paused;
    /* Call it any number of times, on the thread that was asked. Together the messages follow one
     * another with no gap. The first may start before the range, and the last end after it. It has
     * finished with all that it was given when it returns; after a failure, return that.
     * Over 512 MiB at once that lie side by side go to the storage with no copy.
     *
     * FLASHSTORE_NO_KEY for a key bundle that is missing, or fails the first tag under it.
     * FLASHSTORE_INVALID for messages that do not add up, or for a nonce that the store has under
     * the same key for another message. */
    flashstore_status (*deliver)(flashstore_ciphertext_request *request,
                                 const flashstore_message *messages, size_t message_count,
                                 const flashstore_key_bundle *keys, size_t key_count);
};

typedef struct flashstore_ciphertext_source {
    size_t struct_size;
    void *context;
    /* Delivers the range as it is now, or fails with flashstore_fail(), which fails the snapshot.
     * Unless `paused` it may stop early, or deliver nothing. Called from any thread, one call at a
     * time for a region. It must not call into the store. */
    flashstore_status (*read)(void *context, flashstore_ciphertext_request *request);
    /* Optional: called once, when a region that was added with it is removed or its lineage closed.
     */
    void (*close)(void *context);
    /* Refuses changed ciphertext already when it is saved, as FLASHSTORE_DAMAGED. It costs the CPU
     * a pass over the bytes, but no decryption. Otherwise restore and verify refuse it. */
    bool check_every_tag;
} flashstore_ciphertext_source;

#ifdef __cplusplus
}
#endif

#endif
