#include <flashstore/sys/s3.h>

#include "backends/storage/s3/s3_storage.h"
#include "libflashstore/arguments.h"

flashstore_status flashstore_s3_open(const char *url, const flashstore_s3_options *options,
                                     flashstore_storage *storage)
{
    REQUIRE(url);
    REQUIRE(storage);
    flashstore_s3_options ours;
    TRY(STRUCT_IN(&ours, options));
    flashstore_storage opened;
    TRY(s3_storage_open(url, &ours, &opened));
    flashstore_status status = STRUCT_OUT(storage, &opened);
    if (status != FLASHSTORE_OK)
        flashstore_storage_close(&opened);
    return status;
}
