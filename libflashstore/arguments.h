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

#define SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(__typeof__(((type *)0)->field)))

/* What a struct_size of 0 stands for, and the least that it can be. These never change. A new field
 * must start past the old sizeof, since a caller leaves anything in its padding. */
#define FIRST_SIZE(pointer)                                                                        \
    _Generic(pointer, flashstore_options *                                                         \
             : SIZE_THROUGH(flashstore_options, custom_authority), flashstore_store_info *         \
             : SIZE_THROUGH(flashstore_store_info, stored_bytes), flashstore_region *              \
             : SIZE_THROUGH(flashstore_region, context), flashstore_save_options *                 \
             : SIZE_THROUGH(flashstore_save_options, context), flashstore_restore_options *        \
             : SIZE_THROUGH(flashstore_restore_options, overwrite), flashstore_check_options *     \
             : SIZE_THROUGH(flashstore_check_options, context), flashstore_check_result *          \
             : SIZE_THROUGH(flashstore_check_result, damaged_snapshots), flashstore_system_info *  \
             : SIZE_THROUGH(flashstore_system_info, io_uring_problem), flashstore_gpu_info *       \
             : SIZE_THROUGH(flashstore_gpu_info, confidential_mode), flashstore_storage *          \
             : SIZE_THROUGH(flashstore_storage, close), flashstore_authority *                     \
             : SIZE_THROUGH(flashstore_authority, close))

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

#endif
