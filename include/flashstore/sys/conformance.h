/* The suite that every storage plug-in must pass. Link with -lflashstore-conformance -pthread; it
 * needs neither libflashstore nor a test framework. */
#ifndef FLASHSTORE_SYS_CONFORMANCE_H
#define FLASHSTORE_SYS_CONFORMANCE_H

#include <flashstore/sys/storage.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Told of each case, on the caller's thread. `failure` is NULL if it passed. */
typedef void flashstore_conformance_fn(void *context, const char *name, const char *failure);

/* Checks `storage` against sys/storage.h, and returns whether every case passed. It writes about
 * 60 MiB in 1,200 objects under a random prefix, and removes them; it changes no other object, and
 * does not close the storage. It cannot cut the power or fill a disk, so durability and
 * FLASHSTORE_NO_SPACE are left to the plug-in's own tests.
 *
 * If no request ends for `patience_seconds` (0 means 120), the suite fails and stops. It then
 * leaves its objects, and the memory of the requests in flight, behind. `report` may be NULL. */
FLASHSTORE_CHECKED bool flashstore_storage_conforms(const flashstore_storage *storage,
                                                    uint32_t patience_seconds,
                                                    flashstore_conformance_fn *report,
                                                    void *context);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
FLASHSTORE_WRAP_AS(bool, flashstore_storage_conforms,
    (const flashstore_storage *storage, uint32_t patience_seconds,
     flashstore_conformance_fn *report, void *context),
    (storage, patience_seconds, report, context), FLASHSTORE_INPUT(flashstore_storage, storage))
#define flashstore_storage_conforms flashstore_storage_conforms_sized
/* clang-format on */
#endif

#endif
