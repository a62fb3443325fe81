#include "libflashstore/store/private_authority.h"

#include <string.h>

#include "support/secret.h"

typedef struct only_record {
    uint64_t version;
    size_t size;
    uint8_t bytes[FLASHSTORE_MAX_RECORD_BYTES];
} only_record;

static flashstore_status read_record(void *context, const char *name, void *record, size_t *size,
                                     uint64_t *version)
{
    const only_record *kept = context;
    if (kept->version == 0)
        return FAIL(FLASHSTORE_NOT_FOUND, "there is no record of %s", name);
    memcpy(record, kept->bytes, kept->size);
    *size = kept->size;
    *version = kept->version;
    return FLASHSTORE_OK;
}

static flashstore_status swap_record(void *context, const char *name, uint64_t version,
                                     const void *record, size_t size)
{
    only_record *kept = context;
    if (kept->version != version)
        return FAIL(FLASHSTORE_CONFLICT, "the record of %s has changed", name);
    memcpy(kept->bytes, record, size);
    kept->size = size;
    kept->version++;
    return FLASHSTORE_OK;
}

static void close_record(void *context)
{
    secret_free(context, sizeof(only_record));
}

flashstore_status private_authority_open(flashstore_authority *authority)
{
    only_record *kept = secret_allocate_keys(sizeof *kept);
    if (!kept)
        return FAIL_NO_MEMORY();
    *authority =
        (flashstore_authority){sizeof *authority, kept, read_record, swap_record, close_record};
    return FLASHSTORE_OK;
}
