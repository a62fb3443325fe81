/* Calls to STS that give a role's credentials. */
#ifndef BACKENDS_STORAGE_S3_CREDENTIALS_STS_H
#define BACKENDS_STORAGE_S3_CREDENTIALS_STS_H

#include "backends/storage/s3/credentials/source.h"

/* For the token in the source's file, which is read anew since Kubernetes rewrites it. */
MUST_CHECK flashstore_status sts_trade_web_identity(const credential_source *source,
                                                    const bool *cancelled, s3_credentials *fetched);

/* Replaces `credentials` with those of the role, which they must be allowed to assume. */
MUST_CHECK flashstore_status sts_assume_role(const credential_source *source, const sts_role *role,
                                             const bool *cancelled, s3_credentials *credentials);

#endif
