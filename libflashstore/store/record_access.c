#include "libflashstore/store/record_access.h"

#include <stdlib.h>

#include "libflashstore/store/catalog_search.h"
#include "libflashstore/store/diagnosis.h"
#include "libflashstore/store/internal.h"
#include "support/secret.h"

enum {
    MAX_EDITS = 100
};

flashstore_status record_read(flashstore *store, const char *name, store_root *root)
{
    record_scratch *scratch = store->record.scratch;
    uint64_t version = 0;
    scratch->size = 0;
    TRY(store->record.authority.read(store->record.authority.context, name, scratch->bytes,
                                     &scratch->size, &version));
    if (scratch->size > sizeof scratch->bytes || version == 0)
        return FAIL(FLASHSTORE_INVALID,
                    "the authority gave a record an impossible size or version");
    store->record.version = version;
    flashstore_status status = record_decode(scratch->bytes, scratch->size, &scratch->keys, root);
    if (status != FLASHSTORE_OK)
        return flashstore_fail(status, "cannot open %s: %s", store->location,
                               flashstore_error_message());
    return FLASHSTORE_OK;
}

flashstore_status record_swap(flashstore *store, const keyring *keys, const store_root *root)
{
    encoder record = {0};
    record_encode(&record, keys, root);
    flashstore_status status = encode_finish(&record);
    if (status == FLASHSTORE_OK)
        status = store->record.authority.swap(store->record.authority.context, store->record.name,
                                              store->record.version, record.bytes, record.size);
    encoder_wipe_and_free(&record);
    return status;
}

static flashstore_status take_new_keys(flashstore *store, const keyring *found)
{
    keyring *keys = store->keys;
    if (!keyring_is_same_store(found, keys))
        return FAIL(FLASHSTORE_ROLLED_BACK,
                    "a new store has taken the place of %s since it was opened", store->location);
    if (found->is_imported != keys->is_imported ||
        (!keys->is_imported &&
         memcmp(found->authority_id, keys->authority_id, AUTHORITY_ID_BYTES) != 0))
        return FAIL(FLASHSTORE_ROLLED_BACK, "%s was taken over since it was opened: open it again",
                    store->location);
    if (!keyring_continues(keys, found))
        return refuse_stale_authority(store);
    size_t known = keys->key_count;
    memcpy(&keys->store_keys[known], &found->store_keys[known],
           (found->key_count - known) * sizeof(secret_key));
    keys->key_count = found->key_count;
    if (found->format_version > keys->format_version)
        keys->format_version = found->format_version;
    return FLASHSTORE_OK;
}

flashstore_status record_refresh(flashstore *store, store_root *root)
{
    flashstore_status status = record_read(store, store->record.name, root);
    if (status == FLASHSTORE_NOT_FOUND)
        return FAIL(FLASHSTORE_NO_KEY, "the authority (%s) no longer has its record of %s",
                    authority_name(store), store->location);
    TRY(status);
    TRY(take_new_keys(store, &store->record.scratch->keys));
    if (store->keys->is_imported)
        return store_find_newest_root(store, root);
    if (root->sequence < store->state->root.sequence ||
        (root->sequence == store->state->root.sequence &&
         !reference_equal(&root->catalog, &store->state->root.catalog)))
        return refuse_stale_authority(store);
    return FLASHSTORE_OK;
}

flashstore_status store_refresh_keys(flashstore *store)
{
    store_lock(store);
    flashstore_status status = record_refresh(store, &(store_root){0});
    store_unlock(store);
    return status;
}

static flashstore_status edit_once(flashstore *store, record_edit_fn *edit, void *context)
{
    store_root root;
    TRY(record_refresh(store, &root));
    TRY(edit(&store->record.scratch->keys, &root, context));
    return record_swap(store, &store->record.scratch->keys, &root);
}

flashstore_status store_edit_record(flashstore *store, record_edit_fn *edit, void *context)
{
    TRY(store_enter_to_write(store));
    flashstore_status status;
    int attempts = 0;
    bool may_have_happened = false;
    do {
        store_lock(store);
        status = edit_once(store, edit, context);
        store_unlock(store);
        may_have_happened |= status == FLASHSTORE_OUTCOME_UNKNOWN;
    } while ((status == FLASHSTORE_CONFLICT || status == FLASHSTORE_OUTCOME_UNKNOWN) &&
             ++attempts < MAX_EDITS);
    if (status != FLASHSTORE_OK && may_have_happened)
        return FAIL(FLASHSTORE_OUTCOME_UNKNOWN,
                    "outcome unknown: the record of %s may or may not have changed: %s",
                    store->location, flashstore_error_message());
    return status;
}

static flashstore_status raise_version(keyring *keys, store_root *root, void *context)
{
    (void)root, (void)context;
    keys->format_version = FORMAT_VERSION;
    return FLASHSTORE_OK;
}

flashstore_status store_upgrade_format(flashstore *store)
{
    if (store->keys->format_version == FORMAT_VERSION)
        return FLASHSTORE_OK;
    flashstore_status status = store_edit_record(store, raise_version, NULL);
    /* Whichever version the record has, the caller's own commit has not happened. */
    TRY(status == FLASHSTORE_OUTCOME_UNKNOWN ? FLASHSTORE_IO : status);
    return store_refresh_keys(store);
}
