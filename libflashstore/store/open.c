/* Opens and closes a store's handle. */
#include "libflashstore/store/attach.h"
#include "libflashstore/store/backends.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/storage/request_pool.h"
#include "backends/storage/uring/uring_storage.h"
#include "libflashstore/arguments.h"
#include "libflashstore/store/internal.h"
#include "libflashstore/store/secret_authority.h"
#include "support/array.h"
#include "support/secret.h"
#include "support/thread.h"

enum {
    INDEX_MEMORY_BYTES = 256 << 20,
    DESCRIPTORS_A_READER = 4
};

static flashstore_status store_create(const flashstore_options *options, flashstore **created)
{
    workers *threads = NULL;
    TRY(workers_create(options->threads, &threads));
    flashstore *store = calloc(1, sizeof *store);
    keyring *keys = secret_allocate_keys(sizeof *keys);
    record_scratch *scratch = secret_allocate_keys(sizeof *scratch);
    root_state *state = calloc(1, sizeof *state);
    note_state *notes = calloc(1, sizeof *notes);
    if (!store || !keys || !scratch || !state || !notes) {
        free(notes);
        free(state);
        secret_free(scratch, sizeof *scratch);
        secret_free(keys, sizeof *keys);
        free(store);
        workers_destroy(threads);
        return FAIL_NO_MEMORY();
    }
    store->process = getpid();
    store->opened_ns = clock_now_ns();
    store->read_only = options->mode == FLASHSTORE_OPEN_READ_ONLY;
    store->keys = keys;
    store->record.scratch = scratch;
    store->state = state;
    store->notes = notes;
    store->objects =
        (sealed_storage){&store->storage, keys, threads, .index_bytes = INDEX_MEMORY_BYTES};
    atomic_init(&store->holders, 1);
    pthread_mutex_init(&store->state->lock, NULL);
    pthread_mutex_init(&store->notes->lock, NULL);
    pthread_mutex_init(&store->commits.lock, NULL);
    pthread_cond_init(&store->commits.changed, NULL);
    workspaces_init(&store->spaces, &store->storage, &keys->id_key, threads,
                    &(buffer_budget){options->gpu_buffer_bytes, options->pinned_buffer_bytes,
                                     options->host_buffer_bytes, options->staging_bytes});
    *created = store;
    return FLASHSTORE_OK;
}

static flashstore_status connect_backends(flashstore *store, const char *text,
                                          const flashstore_options *options, location *where,
                                          store_attacher *attach, void *context)
{
    TRY(choose_storage(text, options, where, &store->storage));
    /* A read of tmpfs keeps a core busy, and a small one opens the file itself. */
    size_t readers = storage_depth(&store->storage);
    if (uring_storage_is_on_tmpfs(&store->storage))
        readers =
            affordable_count(DESCRIPTORS_A_READER, (uint32_t)min_u64(readers, usable_cores()));
    TRY(workers_create((uint32_t)readers, &store->objects.readers));
    TRY(choose_authority(where, &store->storage, options, &store->record.authority,
                         &store->authority_location));
    store->is_in_s3 = where->kind == LOCATION_S3;
    store->location = strdup(where->spellings[0]);
    store->real_location = strdup(location_real(where));
    if (!store->location || !store->real_location)
        return FAIL_NO_MEMORY();
    if (options->known_as && *options->known_as) {
        location_free(where);
        TRY(options->custom_storage ? location_of_plug_in(options->known_as, where)
                                    : location_parse_name(options->known_as, where));
    }
    secret_authority_allow_new_start(&store->record.authority,
                                     options->mode == FLASHSTORE_CREATE_NEW);
    flashstore_status status = attach(store, where, options, context);
    secret_authority_allow_new_start(&store->record.authority, false);
    return status;
}

flashstore_status store_open_with(const char *text, const flashstore_options *options,
                                  store_attacher *attach, void *context, flashstore **store)
{
    if (!text)
        return FAIL(FLASHSTORE_INVALID, "the store's location is NULL");
    flashstore_options resolved;
    TRY(store_options_in(&resolved, options));
    flashstore *opened = NULL;
    TRY(store_create(&resolved, &opened));

    location where;
    kept_error failure = {0};
    error_keep(&failure, connect_backends(opened, text, &resolved, &where, attach, context));
    location_free(&where);
    if (failure.status == FLASHSTORE_OK && store)
        *store = opened;
    else
        flashstore_close(opened);
    return error_raise(&failure);
}

flashstore_status flashstore_open(const char *text, const flashstore_options *options,
                                  flashstore **store)
{
    REQUIRE(store);
    *store = NULL;
    return store_open_with(text, options, store_attach, NULL, store);
}

flashstore_status flashstore_open_replica(flashstore *original, const char *text,
                                          const flashstore_options *options, flashstore **store)
{
    REQUIRE(store);
    *store = NULL;
    TRY(store_enter(original));
    return store_open_with(text, options, store_attach, original->keys, store);
}

void flashstore_close(flashstore *store)
{
    if (!store || store_is_inherited(store) || atomic_fetch_sub(&store->holders, 1) > 1)
        return;
    if (store->background.reclaimer)
        store->background.close(store->background.reclaimer);
    workspaces_free(&store->spaces);
    workers_destroy(store->objects.workers);
    workers_destroy(store->objects.readers);
    pack_index_release(store->state->index);
    table_set_clear(&store->state->committed);
    free(store->state->forgotten.items);
    id_set_clear(&store->notes->suspects);
    pthread_mutex_destroy(&store->notes->lock);
    pthread_mutex_destroy(&store->commits.lock);
    pthread_cond_destroy(&store->commits.changed);
    catalog_free(&store->state->catalog);
    flashstore_storage_close(&store->storage);
    flashstore_authority_close(&store->record.authority);
    secret_free(store->keys, sizeof *store->keys);
    secret_free(store->record.scratch, sizeof *store->record.scratch);
    pthread_mutex_destroy(&store->state->lock);
    free(store->location);
    free(store->real_location);
    free(store->authority_location);
    free(store->record.name);
    free(store->state);
    free(store->notes);
    free(store);
}
