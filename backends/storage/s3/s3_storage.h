/* Storage in an S3 bucket, an object for each object. docs/s3.md lists the settings. */
#ifndef BACKENDS_STORAGE_S3_S3_STORAGE_H
#define BACKENDS_STORAGE_S3_S3_STORAGE_H

#include <flashstore/sys/s3.h>

#include "backends/storage/conditional.h"

/* Gives, from malloc(), the one spelling of the place that an s3:// URL names: the name of its
 * record. That leaves out how to get there (`client`, `region` and so on), so open the storage with
 * the URL as it was typed. It reads nothing but `url`, and works in a build without S3. */
MUST_CHECK flashstore_status s3_canonical_location(const char *url, char **location);

/* Fills all of `storage`. `options` may be NULL. It reads the settings and sends nothing.
 * FLASHSTORE_UNSUPPORTED if the URL's client is not in this build or not installed. */
MUST_CHECK flashstore_status s3_storage_open(const char *url, const flashstore_s3_options *options,
                                             flashstore_storage *storage);

/* False for any other storage, for one that is wrapped, and with client=libs3. */
bool s3_storage_as_conditional(const flashstore_storage *storage, conditional_storage *found);

/* Whether this build has the backend, and its second client. */
bool s3_storage_built(void);
bool s3_libs3_built(void);

#endif
