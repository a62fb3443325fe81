/* What a reply means for its call, and how to tell the user. */
#ifndef BACKENDS_STORAGE_S3_OUTCOME_H
#define BACKENDS_STORAGE_S3_OUTCOME_H

#include "backends/storage/s3/client.h"

typedef enum s3_outcome {
    S3_DONE,
    S3_MISSING,
    S3_TOO_SHORT,
    S3_TOO_LONG,
    S3_CHANGED, /* the condition of a put does not hold */
    S3_TRANSIENT,
    S3_BAD_CREDENTIALS,
    S3_BAD_CLOCK,
    S3_NEEDS_CHECKSUM,
    S3_REFUSED
} s3_outcome;

/* If a reply claims success but lacks what was asked for, this records a failure in `reply`. */
s3_outcome s3_classify(const s3_attempt *attempt, s3_reply *reply);

/* Fails with the call, the server, its reason and the way out. `source` is that of the
 * credentials. */
MUST_CHECK flashstore_status s3_fail(const s3_attempt *attempt, const s3_reply *reply,
                                     s3_outcome outcome, const char *source, const retry *tries);

#endif
