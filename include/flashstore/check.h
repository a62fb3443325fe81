/* Finding damage before a restore does. Both checks go on past a problem, and return
 * FLASHSTORE_DAMAGED at the end if there was one, or FLASHSTORE_IO if all were objects that could
 * not be read. As far as the process may write to the storage, both leave a note of each damaged
 * object there, so that no later save of any process builds on it. */
#ifndef FLASHSTORE_CHECK_H
#define FLASHSTORE_CHECK_H

#include <flashstore/store.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Either a damaged object, or a snapshot that can no longer be restored whole. The library's. */
typedef struct flashstore_problem {
    const char *message;
    const char *object;  /* its name in storage, or NULL for a snapshot */
    const char *lineage; /* or NULL for an object */
    uint64_t generation;
} flashstore_problem;

typedef struct flashstore_check_options {
    size_t struct_size;
    flashstore_progress_fn *progress;
    /* Called on the caller's thread. It must not call into the same store. */
    void (*report)(void *context, const flashstore_problem *problem);
    void *context;
} flashstore_check_options;

typedef struct flashstore_check_result {
    size_t struct_size;
    uint64_t objects;
    uint64_t bytes;
    uint64_t pages;     /* 0 from a scrub */
    uint64_t snapshots; /* 0 from a scrub */
    uint64_t damaged_objects;
    uint64_t damaged_snapshots;
} flashstore_check_result;

/* Reads again and authenticates every byte of every object in use, and recomputes each page's id.
 * Objects that nothing uses are held against their checksums.
 * `result` may be NULL; it is filled after problems too. */
FLASHSTORE_CHECKED flashstore_status flashstore_verify(flashstore *store,
                                                       const flashstore_check_options *options,
                                                       flashstore_check_result *result);

/* Compares every object at `location` with its checksum. It needs no key and no authority, so it
 * finds bit rot, but not forgery, rollback or a missing object. Of `store_options` it uses only
 * those about the storage. */
FLASHSTORE_CHECKED flashstore_status flashstore_scrub(const char *location,
                                                      const flashstore_options *store_options,
                                                      const flashstore_check_options *options,
                                                      flashstore_check_result *result);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
FLASHSTORE_WRAP(flashstore_verify,
    (flashstore *store, const flashstore_check_options *options, flashstore_check_result *result),
    (store, options, result), FLASHSTORE_INPUT(flashstore_check_options, options)
    FLASHSTORE_OUTPUT(result))
#define flashstore_verify flashstore_verify_sized
FLASHSTORE_WRAP(flashstore_scrub,
    (const char *location, const flashstore_options *store_options,
     const flashstore_check_options *options, flashstore_check_result *result),
    (location, store_options, options, result), FLASHSTORE_OPTIONS_INPUT(store_options)
    FLASHSTORE_INPUT(flashstore_check_options, options) FLASHSTORE_OUTPUT(result))
#define flashstore_scrub flashstore_scrub_sized
/* clang-format on */
#endif

#endif
