/* Filling credentials from the forms that they come in. No message quotes a secret. */
#ifndef BACKENDS_STORAGE_S3_CREDENTIALS_FIELDS_H
#define BACKENDS_STORAGE_S3_CREDENTIALS_FIELDS_H

#include "backends/storage/s3/credentials/source.h"

MUST_CHECK flashstore_status credentials_set(s3_credentials *credentials, text id, text secret,
                                             text token);

/* Takes a field by the name that AWS's JSON and XML give it, and ignores an unknown one. */
MUST_CHECK flashstore_status credentials_set_field(s3_credentials *credentials, const char *name,
                                                   text value);

MUST_CHECK flashstore_status credentials_from_json(s3_credentials *credentials, text document);

/* Trims the strings, and fails if one is missing or could not go into a header. */
MUST_CHECK flashstore_status credentials_tidy(s3_credentials *credentials);

#endif
