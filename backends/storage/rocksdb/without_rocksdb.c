/* Takes the backend's place in a build without it. */
#include "backends/storage/rocksdb/rocksdb_storage.h"

flashstore_status rocksdb_storage_open(const char *path, flashstore_storage *storage)
{
    (void)path;
    (void)storage;
    return FAIL(FLASHSTORE_UNSUPPORTED,
                "rocksdb:// is not built into this flashstore: install librocksdb-dev, and build "
                "it again with -DFLASHSTORE_ROCKSDB=ON");
}

bool rocksdb_storage_built(void)
{
    return false;
}
