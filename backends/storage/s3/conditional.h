/* The functions of a conditional_storage, by If-Match and If-None-Match. Their context is an
 * `s3_conditional`.
 *
 * Some servers and proxies ignore those headers, and some check them and write in two steps. So
 * they are tried on an object beside the real one: briefly before the first write of a storage, and
 * by a race before an object is created. A server that fails is FLASHSTORE_UNSUPPORTED. */
#ifndef BACKENDS_STORAGE_S3_CONDITIONAL_H
#define BACKENDS_STORAGE_S3_CONDITIONAL_H

#include "backends/storage/conditional.h"
#include "backends/storage/s3/session.h"

/* Set the first two, and zero the rest. */
typedef struct s3_conditional {
    s3_session *session;
    const s3_url *url;
    bool has_refused_wrong_tag;
} s3_conditional;

MUST_CHECK flashstore_status s3_conditional_read(void *context, conditional_object *object,
                                                 size_t room);

MUST_CHECK flashstore_status s3_conditional_replace(void *context, const conditional_object *object,
                                                    bool *is_in_doubt);

#endif
