#include "tests/libflashstore/sweeps/site.h"

#include <limits.h>
#include <stdio.h>

#include "libflashstore/pipeline/transfer.h"
#include "tests/libflashstore/sweeps/failure.h"
#include "tests/libflashstore/sweeps/memory_authority.h"
#include "tests/libflashstore/sweeps/wrapping_authority.h"

#define CAUSE "a planted failure"

const char *const store_names[STORE_COUNT] = {"original", "replica", "unrelated"};
atomic_long site_writes, site_swaps;
_Thread_local bool swap_is_doomed;
bool site_wraps_records;

static void pass_on(const flashstore_storage *real, unsigned kind, storage_operation *start,
                    flashstore_request *request)
{
    flashstore_status status;
    call_fate fate = fate_of(kind, &status);
    site_writes += fate != CALL_FAILS && kind & (CALL_PUT | CALL_REMOVE);
    if (fate == CALL_GOES_WELL) {
        start(real->context, request);
        return;
    }
    if (fate == CALL_FAILS_WHEN_DONE) {
        transfer same = {.request = *request};
        require(strlen(request->name) < sizeof same.name.text);
        memcpy(same.name.text, request->name, strlen(request->name));
        IGNORE(storage_run(real, start, &same));
    }
    request->done(request, status, CAUSE);
}

static void put_object(void *real, flashstore_request *request)
{
    pass_on(real, CALL_PUT, ((flashstore_storage *)real)->put, request);
}

static void read_object(void *real, flashstore_request *request)
{
    pass_on(real, CALL_READ, ((flashstore_storage *)real)->read, request);
}

static void list_objects(void *real, flashstore_request *request)
{
    pass_on(real, CALL_LIST, ((flashstore_storage *)real)->list, request);
}

static void remove_object(void *real, flashstore_request *request)
{
    pass_on(real, CALL_REMOVE, ((flashstore_storage *)real)->remove, request);
}

static flashstore_status read_record(void *context, const char *name, void *record, size_t *size,
                                     uint64_t *version)
{
    const flashstore_authority *real = context;
    if (fate_of(CALL_READ_RECORD, NULL) != CALL_GOES_WELL)
        return flashstore_fail(FLASHSTORE_IO, CAUSE);
    return real->read(real->context, name, record, size, version);
}

static flashstore_status swap_record(void *context, const char *name, uint64_t version,
                                     const void *record, size_t size)
{
    const flashstore_authority *real = context;
    flashstore_status planted;
    call_fate fate = fate_of(CALL_SWAP, &planted);
    if (fate == CALL_FAILS)
        return flashstore_fail(planted, CAUSE);
    site_writes++;
    site_swaps++;
    swap_is_doomed = fate == CALL_FAILS_WHEN_DONE;
    flashstore_status status = real->swap(real->context, name, version, record, size);
    swap_is_doomed = false;
    return fate == CALL_GOES_WELL ? status : flashstore_fail(FLASHSTORE_OUTCOME_UNKNOWN, CAUSE);
}

void site_open(site *self, const char *folder)
{
    *self = (site){0};
    char path[PATH_MAX] = "memory://";
    for (int i = 0; i < STORE_COUNT; i++) {
        if (folder)
            snprintf(path, sizeof path, "%s/stores/%s", folder, store_names[i]);
        assert_ok(flashstore_storage_open(path, &self->real_storages[i]));
        self->storages[i] = (flashstore_storage){.context = &self->real_storages[i],
                                                 .put = put_object,
                                                 .read = read_object,
                                                 .list = list_objects,
                                                 .remove = remove_object};
    }
    for (int i = 0; i < AUTHORITY_COUNT; i++) {
        if (folder)
            snprintf(path, sizeof path, "%s/keys/%s", folder, i == HOME ? "home" : "away");
        if (!folder)
            self->real_authorities[i] = memory_authority_open();
        else if (i == HOME && site_wraps_records)
            self->real_authorities[i] = wrapping_authority_open(self->real_storages, path);
        else
            assert_ok(flashstore_authority_open(path, &self->real_authorities[i]));
        self->authorities[i] = (flashstore_authority){
            .context = &self->real_authorities[i], .read = read_record, .swap = swap_record};
    }
}

void site_close(site *self)
{
    for (int i = 0; i < STORE_COUNT; i++)
        flashstore_storage_close(&self->real_storages[i]);
    for (int i = 0; i < AUTHORITY_COUNT; i++)
        flashstore_authority_close(&self->real_authorities[i]);
}

flashstore_options site_options(const site *self, store_role store, authority_role authority,
                                flashstore_mode mode)
{
    const uint64_t least = 64 << 20;
    return (flashstore_options){.mode = mode,
                                .page_bytes = 4096,
                                .gpu_buffer_bytes = least,
                                .pinned_buffer_bytes = least,
                                .host_buffer_bytes = least,
                                .staging_bytes = 8192, /* so that a cut also spills */
                                .threads = 1,
                                .custom_storage = &self->storages[store],
                                .custom_authority = &self->authorities[authority]};
}
