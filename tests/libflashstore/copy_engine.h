/* A simulated copy engine: a ciphertext source that encrypts host memory with OpenSSL, by the rules
 * that NVIDIA's has for its IVs, and rotates its key. */
#ifndef TESTS_LIBFLASHSTORE_COPY_ENGINE_H
#define TESTS_LIBFLASHSTORE_COPY_ENGINE_H

#include "tests/gpu/suite/device_suite.h"
#include "tests/libflashstore/fixture.h"

enum {
    ENGINE_KEYS = 256,
    MOST_DELIVERED = 128,
    RESIDENCY_BYTES = 4096
};

typedef struct copy_engine copy_engine;

/* May change a delivery before it is made. */
typedef void delivery_hook(copy_engine *self, flashstore_message *messages, size_t *count);

struct copy_engine {
    uint8_t *memory;
    size_t size;
    uint8_t *kinds; /* a flashstore_message_kind for each RESIDENCY_BYTES; all sealed at first */
    uint32_t longest_message;
    bool whole_messages; /* they are aligned to that length, and so overhang what is asked for */
    uint32_t messages_a_key;
    size_t messages_at_once;
    delivery_hook *hook;
    flashstore_key_bundle keys[ENGINE_KEYS];
    size_t key_count;
    uint32_t counter;
    uint64_t seed;
    uint64_t asked_bytes;
    uint64_t paused_bytes;
    int closes;
    flashstore_ciphertext_source source;
};

/* Its memory has seeded bytes. */
copy_engine *copy_engine_create(size_t size, uint64_t seed);
void copy_engine_destroy(copy_engine *self);

/* A lineage on a handle of its own, whose region "data" is the engine's. */
flashstore_lineage *open_engine_lineage(fixture *test, copy_engine *engine,
                                        flashstore_tracking tracking);

/* Gives whole units of residency new bytes, or if they are absent zeros, and marks them. */
void copy_engine_write(copy_engine *self, size_t offset, size_t size, flashstore_message_kind kind);

/* Restores a delta on messages to that memory, whole and then with one of them changed. */
void check_ciphertext_on(fixture *test, const subject *memory, size_t size);

#endif
