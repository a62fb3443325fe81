/* Takes that client's place in a build without it. */
#include "backends/storage/s3/client.h"

static flashstore_status refuse(const s3_settings *settings)
{
    (void)settings;
    return FAIL(FLASHSTORE_UNSUPPORTED,
                "client=libs3 is not built into this flashstore: leave it out, or install "
                "libs3-dev and build again with -DFLASHSTORE_LIBS3=ON");
}

const s3_client s3_libs3_client = {.prepare = refuse};
