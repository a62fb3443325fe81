#include "libflashstore/store/kv_secret.h"

#include "format/primitives.h"
#include "libflashstore/store/root.h"
#include "support/secret.h"

enum {
    MAX_ATTEMPTS = 100
};

static flashstore_status derive_secret(flashstore *store, secret_key *secret)
{
    static const uint8_t label[13] = "flashstore kv";
    store_root root;
    TRY(record_refresh(store, &root));
    return derive_key(keyring_current_key(store->keys), root.kv_salt, sizeof root.kv_salt, label,
                      sizeof label, secret);
}

flashstore_status store_kv_secret(flashstore *store, secret_key *secret)
{
    pthread_mutex_lock(&store->root_lock);
    flashstore_status status = derive_secret(store, secret);
    pthread_mutex_unlock(&store->root_lock);
    return status;
}

static flashstore_status swap_salt(flashstore *store)
{
    store_root root;
    TRY(record_refresh(store, &root));
    TRY(random_fill(root.kv_salt, sizeof root.kv_salt));
    return record_swap(store, store->keys, &root);
}

flashstore_status store_renew_kv_salt(flashstore *store)
{
    TRY(store_enter_to_write(store));
    /* Any new salt will do, so a swap whose reply was lost is simply followed by another. */
    flashstore_status status;
    int attempts = 0;
    do {
        pthread_mutex_lock(&store->root_lock);
        status = swap_salt(store);
        pthread_mutex_unlock(&store->root_lock);
    } while ((status == FLASHSTORE_CONFLICT || status == FLASHSTORE_OUTCOME_UNKNOWN) &&
             ++attempts < MAX_ATTEMPTS);
    return status;
}
