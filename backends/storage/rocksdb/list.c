#include "backends/storage/rocksdb/operations.h"

#include <string.h>

#include "backends/storage/request.h"
#include "backends/storage/rocksdb/access.h"

/* A key that no object can have is a stray. An entry that is damaged is listed as empty, so that a
 * read gets to name the damage. */
static flashstore_status report(void *context, const char *key, size_t key_size, const char *value,
                                size_t value_size)
{
    flashstore_request *request = context;
    char name[FLASHSTORE_MAX_OBJECT_NAME_BYTES + 1] = "";
    if (key_size > sizeof name)
        return FLASHSTORE_OK;
    memcpy(name, key + 1, key_size - 1);
    object_entry entry;
    if (strlen(name) == key_size - 1 && object_name_is_valid(name))
        request->found(request, name, entry_decode(value, value_size, &entry) ? entry.size : 0);
    return FLASHSTORE_OK;
}

flashstore_status rocks_list(connection *open, flashstore_request *request)
{
    const char *prefix = request->name ? request->name : "";
    if (strlen(prefix) > FLASHSTORE_MAX_OBJECT_NAME_BYTES || strchr(prefix, 0xff))
        return FLASHSTORE_OK;
    database_key key = object_key(prefix);
    return access_scan(open, &key, report, request);
}
