/* Taking in what callers pass: structs that carry their size, names and pointers. */
#ifndef LIBFLASHSTORE_ARGUMENTS_H
#define LIBFLASHSTORE_ARGUMENTS_H

#include <flashstore/flashstore.h>

#include "support/error.h"

/* Fails the calling function, naming the argument, if it is NULL. */
#define REQUIRE(argument)                                                                          \
    do {                                                                                           \
        if (!(argument))                                                                           \
            return FAIL(FLASHSTORE_INVALID, "%s: %s is NULL", __func__, #argument);                \
    } while (0)

/* A case of _Generic: the size of `type` through `field`. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define ENDS_AT(type, field)                                                                       \
    __typeof__((type *)0) : offsetof(type, field) + sizeof(__typeof__(((type *)0)->field))
/* NOLINTEND(bugprone-macro-parentheses) */

/* What a struct_size of 0 stands for, and the least that it can be. These never change. A new field
 * must start past the old sizeof, since a caller leaves anything in its padding. And since a caller
 * may leave struct_size 0, it must be one that can be ignored without losing or leaking a byte: any
 * other comes as a new call or enum value. */
#define FIRST_SIZE(pointer)                                                                        \
    _Generic(                                                                                      \
        pointer, ENDS_AT(flashstore_options, custom_authority),                                    \
        ENDS_AT(flashstore_store_info, authority_is_behind),                                       \
        ENDS_AT(flashstore_region, ciphertext_source),                                             \
        ENDS_AT(flashstore_ciphertext_source, check_every_tag),                                    \
        ENDS_AT(flashstore_save_options, context), ENDS_AT(flashstore_restore_options, overwrite), \
        ENDS_AT(flashstore_checkpoint_options, max_rounds),                                        \
        ENDS_AT(flashstore_check_options, context),                                                \
        ENDS_AT(flashstore_check_result, damaged_snapshots),                                       \
        ENDS_AT(flashstore_retention, keep_seconds), ENDS_AT(flashstore_gc_options, now),          \
        ENDS_AT(flashstore_gc_result, lacked_space), ENDS_AT(flashstore_copy_options, retention),  \
        ENDS_AT(flashstore_copy_result, was_resealed),                                             \
        ENDS_AT(flashstore_follow_options, latest_only),                                           \
        ENDS_AT(flashstore_takeover_options, only_as_owner),                                       \
        ENDS_AT(flashstore_repair_options, force),                                                 \
        ENDS_AT(flashstore_repair_result, damaged_snapshots),                                      \
        ENDS_AT(flashstore_move_options, force),                                                   \
        ENDS_AT(flashstore_uvm_options, check_first_tag_only),                                     \
        ENDS_AT(flashstore_system_info, confidential_problem),                                     \
        ENDS_AT(flashstore_gpu_info, driver_cuda_version), ENDS_AT(flashstore_storage, close),     \
        ENDS_AT(flashstore_authority, close), ENDS_AT(flashstore_dirty_source, close),             \
        ENDS_AT(flashstore_s3_options, context), ENDS_AT(flashstore_vault_options, context),       \
        ENDS_AT(flashstore_kv_options, write_back), ENDS_AT(flashstore_kv_namespace, tenant),      \
        ENDS_AT(flashstore_kv_batch, unordered), ENDS_AT(flashstore_kv_stats, get_latency))

/* Copies the caller's struct, which may be NULL, to ours. Fields that it lacks are zero; fields
 * that we lack must be. */
#define STRUCT_IN(ours, theirs) struct_in(ours, sizeof *(ours), FIRST_SIZE(ours), theirs)

/* Copies ours to the caller's, which keeps its struct_size. Fields that we lack become zero. */
#define STRUCT_OUT(theirs, ours) struct_out(theirs, ours, sizeof *(ours), FIRST_SIZE(ours))

MUST_CHECK flashstore_status struct_in(void *ours, size_t our_size, size_t first_size,
                                       const void *theirs);
MUST_CHECK flashstore_status struct_out(void *theirs, const void *ours, size_t our_size,
                                        size_t first_size);

/* `what` is "lineage", say. */
MUST_CHECK flashstore_status check_name(const char *what, const char *name, size_t max_bytes);

/* These put the default in place of 0, and check the limit. `what` is "GPU", say. */
MUST_CHECK flashstore_status settle_threads(uint32_t *threads);
MUST_CHECK flashstore_status settle_budget(const char *what, uint64_t *bytes,
                                           uint64_t default_bytes, uint64_t least_bytes);

#endif
