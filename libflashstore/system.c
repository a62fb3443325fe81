#include <flashstore/system.h>

#include <stdio.h>

#include "backends/authority/vault/vault_authority.h"
#include "backends/storage/rocksdb/rocksdb_storage.h"
#include "backends/storage/s3/s3_storage.h"
#include "backends/storage/uring/uring_storage.h"
#include "gpu/confidential.h"
#include "gpu/devices.h"
#include "libflashstore/arguments.h"
#include "libflashstore/store/backends.h"
#include "support/thread.h"

const char *flashstore_version(void)
{
    return FLASHSTORE_VERSION;
}

static void note_problem(flashstore_status status, char *problem, size_t room)
{
    snprintf(problem, room, "%s", status == FLASHSTORE_OK ? "" : flashstore_error_message());
}

static const char *storage_backends(void)
{
    if (s3_libs3_built())
        return rocksdb_storage_built() ? "memory uring s3 libs3 rocksdb" : "memory uring s3 libs3";
    if (s3_storage_built())
        return rocksdb_storage_built() ? "memory uring s3 rocksdb" : "memory uring s3";
    return rocksdb_storage_built() ? "memory uring rocksdb" : "memory uring";
}

flashstore_status flashstore_describe_system(flashstore_system_info *info)
{
    return flashstore_describe_system_with(NULL, info);
}

flashstore_status flashstore_describe_system_with(const char *authority,
                                                  flashstore_system_info *info)
{
    REQUIRE(info);
    flashstore_system_info found = {
        .storage_backends = storage_backends(),
        .authority_backends = vault_authority_built() ? "local secret vault" : "local secret",
        .host_hash = host_hash_name(),
        .threads = usable_cores(),
        .cuda_built = gpu_support_built()};
    note_problem(gpu_count(&found.gpu_count), found.gpu_problem, sizeof found.gpu_problem);
    note_problem(uring_storage_probe(), found.io_uring_problem, sizeof found.io_uring_problem);
    found.confidential_mode = confidential_mode_ask();
    if (found.confidential_mode != FLASHSTORE_CONFIDENTIAL_ON)
        note_problem(FLASHSTORE_GPU, found.confidential_problem, sizeof found.confidential_problem);
    location keys;
    flashstore_status status = locate_authority(authority, &keys);
    if (status == FLASHSTORE_OK) {
        snprintf(found.default_authority, sizeof found.default_authority, "%s",
                 location_real(&keys));
        status = check_authority_secret(&keys);
    }
    note_problem(status, found.authority_problem, sizeof found.authority_problem);
    location_free(&keys);
    return STRUCT_OUT(info, &found);
}

flashstore_status flashstore_describe_gpu(uint32_t gpu, flashstore_gpu_info *info)
{
    REQUIRE(info);
    flashstore_gpu_info found = {0};
    TRY(gpu_describe(gpu, &found));
    return STRUCT_OUT(info, &found);
}
