/* How calls report their outcome and their progress. */
#ifndef FLASHSTORE_STATUS_H
#define FLASHSTORE_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These two are for the headers alone. */
#define FLASHSTORE_API __attribute__((visibility("default")))
#define FLASHSTORE_CHECKED __attribute__((visibility("default"), warn_unused_result))

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases may add codes: treat an unknown one as a failure. */
typedef enum flashstore_status {
    FLASHSTORE_OK = 0,
    FLASHSTORE_INVALID = 1,     /* a bad argument, or a call at the wrong time */
    FLASHSTORE_NOT_FOUND = 2,   /* no such store, lineage, generation, region or object */
    FLASHSTORE_EXISTS = 3,      /* the store, region or object is there already */
    FLASHSTORE_DAMAGED = 4,     /* stored bytes were changed, cut short or deleted */
    FLASHSTORE_ROLLED_BACK = 5, /* storage or authority is older, or another store's */
    FLASHSTORE_NO_KEY = 6,      /* the authority has no usable key for this store */
    FLASHSTORE_READ_ONLY = 7,
    FLASHSTORE_NO_SPACE = 8,
    FLASHSTORE_NO_MEMORY = 9,
    FLASHSTORE_IO = 10,          /* storage, the authority or the operating system failed */
    FLASHSTORE_GPU = 11,         /* a CUDA call failed */
    FLASHSTORE_UNSUPPORTED = 12, /* not in this build, or from a newer release */
    FLASHSTORE_CONFLICT = 13,    /* something changed meanwhile; trying again may work */
    FLASHSTORE_CANCELLED = 14,
    FLASHSTORE_OUTCOME_UNKNOWN = 15, /* the commit may or may not have happened: list to find out */
    FLASHSTORE_TIMED_OUT = 16        /* the caller's time for waiting ran out; the work goes on */
} flashstore_status;

/* Says what went wrong in this thread's last failed call: the thing, the cause and any way out.
 * Never NULL; valid until the thread's next call. It can quote the caller's own names as they
 * are, so escape it before showing it on a terminal. */
FLASHSTORE_API const char *flashstore_error_message(void);

/* A fixed lower-case word for a status, such as "rolled_back". */
FLASHSTORE_API const char *flashstore_status_name(flashstore_status status);

/* For callbacks and plug-ins: sets this thread's error message and returns `status`. The arguments
 * may include flashstore_error_message(). */
FLASHSTORE_API flashstore_status flashstore_fail(flashstore_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Told now and then how far a long call has come, on the thread that does its work: also while that
 * waits for the storage, and with a total of 1 until it knows its own. Return false to cancel the
 * call. After a commit that only puts off freeing the space, and the call succeeds. It must not
 * call into the same store, or wait for a thread that does. */
typedef bool flashstore_progress_fn(void *context, uint64_t done_bytes, uint64_t total_bytes);

#ifdef __cplusplus
}
#endif

#endif
