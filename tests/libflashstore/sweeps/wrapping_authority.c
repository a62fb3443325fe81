#include "tests/libflashstore/sweeps/wrapping_authority.h"

#include <pthread.h>

#include "libflashstore/store/secret_authority.h"

/* A secret's authority takes no lock, and here several handles share one. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Locks, too. The name of a record that was set aside goes on after its store's. */
static const flashstore_authority *take(const flashstore_authority *all, const char *name)
{
    size_t store = 0;
    while (strncmp(name, store_names[store], strlen(store_names[store])) != 0)
        require(++store < STORE_COUNT);
    pthread_mutex_lock(&lock);
    return &all[store];
}

static flashstore_status read_record(void *context, const char *name, void *record, size_t *size,
                                     uint64_t *version)
{
    const flashstore_authority *own = take(context, name);
    flashstore_status status = own->read(own->context, name, record, size, version);
    pthread_mutex_unlock(&lock);
    return status;
}

static flashstore_status swap_record(void *context, const char *name, uint64_t version,
                                     const void *record, size_t size)
{
    const flashstore_authority *own = take(context, name);
    flashstore_status status = own->swap(own->context, name, version, record, size);
    pthread_mutex_unlock(&lock);
    return status;
}

static void close_all(void *context)
{
    flashstore_authority *all = context;
    for (size_t store = 0; store < STORE_COUNT; store++)
        flashstore_authority_close(&all[store]);
    free(all);
}

flashstore_authority wrapping_authority_open(const flashstore_storage storages[STORE_COUNT],
                                             const char *state_folder)
{
    require(setenv("SWEEP_SECRET", "6f1c9a47e02b85d3c4a9175e8b30f62d", 1) == 0);
    flashstore_authority *all = calloc(STORE_COUNT, sizeof *all);
    require(all);
    for (size_t store = 0; store < STORE_COUNT; store++)
        assert_ok(
            secret_authority_open("SWEEP_SECRET", state_folder, &storages[store], &all[store]));
    return (flashstore_authority){sizeof *all, all, read_record, swap_record, close_all};
}
