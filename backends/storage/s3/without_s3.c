/* Takes the backend's place in a build without it. */
#include "backends/storage/s3/s3_storage.h"

flashstore_status s3_storage_open(const char *url, const flashstore_s3_options *options,
                                  flashstore_storage *storage)
{
    (void)url;
    (void)options;
    (void)storage;
    return FAIL(FLASHSTORE_UNSUPPORTED,
                "s3:// is not built into this flashstore: install libcurl4-openssl-dev and "
                "libexpat1-dev, and build it again with -DFLASHSTORE_S3=ON");
}

bool s3_storage_as_conditional(const flashstore_storage *storage, conditional_storage *found)
{
    (void)storage;
    (void)found;
    return false;
}

bool s3_storage_built(void)
{
    return false;
}

bool s3_libs3_built(void)
{
    return false;
}
