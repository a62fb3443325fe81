/* The functions of libs3 2.0, without their S3_ prefix. */
#ifndef BACKENDS_STORAGE_S3_LIBS3_LIBRARY_H
#define BACKENDS_STORAGE_S3_LIBS3_LIBRARY_H

#include <libs3.h>

#include "backends/storage/s3/client.h"

/* clang-format off */
#define LIBS3_FUNCTIONS(X) \
    X(create_request_context) X(delete_object) X(destroy_request_context) X(get_object) \
    X(get_request_context_fdsets) X(get_request_context_timeout) X(get_status_name) \
    X(head_object) X(initialize) X(list_bucket) X(put_object) X(runonce_request_context)
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define LIBS3_POINTER(name) __typeof__(S3_##name) *name;

/* Filled once libs3_load() has succeeded. */
extern struct libs3 {
    LIBS3_FUNCTIONS(LIBS3_POINTER)
} libs3;

/* Thread-safe, and quick after the first call. */
MUST_CHECK flashstore_status libs3_load(void);

/* Puts the outcome of a request in the backend's terms. `details` may be NULL. */
void libs3_translate(S3Status status, const S3ErrorDetails *details, s3_reply *reply);

#endif
