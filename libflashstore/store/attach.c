#include "libflashstore/store/attach.h"

#include <stdio.h>
#include <stdlib.h>

#include "format/hex.h"
#include "libflashstore/store/backends.h"
#include "libflashstore/store/claim.h"
#include "libflashstore/store/diagnosis.h"
#include "libflashstore/store/internal.h"
#include "libflashstore/store/record_access.h"
#include "libflashstore/store/secret_authority.h"

enum {
    MAX_ATTEMPTS = 8
};

flashstore_status store_find_record(flashstore *store, const location *known_as, store_root *root)
{
    flashstore_status status = FLASHSTORE_NOT_FOUND;
    size_t tried = 0;
    store->record.version = 0;
    while (status == FLASHSTORE_NOT_FOUND && tried < known_as->count)
        status = record_read(store, known_as->spellings[tried++], root);
    free(store->record.name);
    store->record.name = strdup(known_as->spellings[tried - 1]);
    return store->record.name ? status : FAIL_NO_MEMORY();
}

flashstore_status store_set_record_aside(flashstore *store)
{
    char id[2 * STORE_ID_BYTES + 1], *name;
    hex_text(id, store->record.scratch->keys.store_id, STORE_ID_BYTES);
    if (asprintf(&name, "%s#%s", store->record.name, id) < 0)
        return FAIL_NO_MEMORY();
    flashstore_status status =
        store->record.authority.swap(store->record.authority.context, name, 0,
                                     store->record.scratch->bytes, store->record.scratch->size);
    free(name);
    return status == FLASHSTORE_CONFLICT ? FLASHSTORE_OK : status;
}

/* The record comes first, with an empty root. So whoever sees a store's objects finds its record,
 * and any writer can finish a creation that was cut short. */
static flashstore_status create_record(flashstore *store, uint32_t page_bytes,
                                       const keyring *original)
{
    if (store->record.version != 0)
        TRY(store_set_record_aside(store));
    TRY(keyring_generate(store->keys, page_bytes));
    if (original)
        store->keys->id_key = original->id_key;
    return record_swap(store, store->keys, &(store_root){0});
}

static flashstore_status refuse_without_key(const flashstore *store)
{
    if (store->record.version == 0)
        TRY(secret_authority_diagnose(&store->record.authority, &store->storage,
                                      store->record.name));
    storage_survey survey;
    TRY(survey_storage(store, &survey));
    char id[2 * STORE_ID_BYTES + 1] = "unknown";
    if (survey.has_id)
        hex_text(id, survey.store_id, STORE_ID_BYTES);
    return FAIL(
        FLASHSTORE_NO_KEY,
        "the authority (%s) has no key for %s (store id %s): name the authority that "
        "created it, import its key or, if it was moved, name the location that it is known as",
        authority_name(store), store->record.name, id);
}

static flashstore_status refuse_existing(const flashstore *store)
{
    return FAIL(FLASHSTORE_EXISTS, "there is already a store at %s", store->location);
}

/* FLASHSTORE_CONFLICT if another process was creating the store too. */
static flashstore_status take_keys(flashstore *store, const location *known_as,
                                   const flashstore_options *options, const keyring *original,
                                   store_root *first_seen)
{
    store_root root = {0};
    flashstore_status found = store_find_record(store, known_as, &root);
    *first_seen = root;
    if (found != FLASHSTORE_OK && found != FLASHSTORE_NOT_FOUND)
        return found;
    if (found == FLASHSTORE_OK && options->mode != FLASHSTORE_CREATE_NEW) {
        *store->keys = store->record.scratch->keys;
        return FLASHSTORE_OK;
    }

    occupancy place;
    TRY(occupancy_find(store, found == FLASHSTORE_OK ? &store->record.scratch->keys : store->keys,
                       &place));
    bool holds_store = place.is_taken || place.has_contents ||
                       (found == FLASHSTORE_OK && place.has_catalog && root.sequence > 0);
    if (holds_store && options->mode == FLASHSTORE_CREATE_NEW)
        return refuse_existing(store);
    if (holds_store)
        return store_find_record(store, known_as, &root) == FLASHSTORE_OK
                   ? FAIL(FLASHSTORE_CONFLICT, "%s was created meanwhile", store->location)
                   : refuse_without_key(store);
    if (options->mode != FLASHSTORE_CREATE_NEW && options->mode != FLASHSTORE_OPEN_OR_CREATE)
        return FAIL(FLASHSTORE_NOT_FOUND,
                    "there is no store at %s: create one with flashstore init", store->location);
    /* Only this location was found empty: the other store may be alive and well. */
    if (found == FLASHSTORE_OK && root.sequence > 0 && options->known_as && *options->known_as)
        return FAIL(FLASHSTORE_EXISTS, "the authority already knows a store as %s",
                    store->record.name);
    TRY(require_lasting_keys(store->real_location, store->authority_location, options));
    uint32_t page_bytes = original ? original->page_bytes : options->page_bytes;
    /* Joins a creation that is under way, so that its objects do not land in a second store. */
    if (found == FLASHSTORE_OK && root.sequence == 0 &&
        store->record.scratch->keys.page_bytes == page_bytes) {
        *store->keys = store->record.scratch->keys;
        return FLASHSTORE_OK;
    }
    return create_record(store, page_bytes, original);
}

/* If several processes create a store at once, the one whose catalog is committed is its
 * creator. */
static flashstore_status finish_creating(flashstore *store)
{
    bool is_created = false;
    flashstore_status status = store_claim(store, &is_created);
    if (status == FLASHSTORE_EXISTS || status == FLASHSTORE_ROLLED_BACK ||
        (status == FLASHSTORE_OK && !is_created))
        return refuse_existing(store);
    TRY(status);
    return root_refresh(store);
}

static flashstore_status load_to_read(flashstore *store)
{
    TRY(root_refresh_and_compare(store));
    if (store->state->root.sequence > 0 || store->keys->is_imported)
        return FLASHSTORE_OK;
    occupancy place;
    TRY(occupancy_find(store, store->keys, &place));
    if (place.is_taken)
        return refuse_without_key(store);
    if (store->state->authority_is_behind)
        return refuse_authority_behind(store);
    return FAIL(FLASHSTORE_NOT_FOUND,
                "the store at %s was never finished: run flashstore init again", store->location);
}

/* A store that never held a snapshot may be unfinished, or a cache whose folder was wiped. */
static flashstore_status load_to_write(flashstore *store, const store_root *first_seen,
                                       bool may_start_empty)
{
    bool holds_claim;
    TRY(store_holds_claim(store, first_seen, &holds_claim));
    store->state->has_compared_catalogs = holds_claim;
    kept_error refusal = {0};
    error_keep(&refusal, root_refresh_newest(store));
    if (holds_claim && refusal.status == FLASHSTORE_OK &&
        reference_equal(&store->state->root.catalog, &first_seen->catalog))
        return FLASHSTORE_OK;
    bool may_lack_catalog =
        !store->state->authority_is_behind &&
        (refusal.status == FLASHSTORE_ROLLED_BACK || refusal.status == FLASHSTORE_DAMAGED);
    bool is_blank =
        refusal.status == FLASHSTORE_OK && catalog_id_is_blank(&store->state->root.catalog.id);
    if (!is_blank && !(may_start_empty && may_lack_catalog))
        return error_raise(&refusal);
    flashstore_status status = store_claim(store, &(bool){false});
    if (status == FLASHSTORE_EXISTS || status == FLASHSTORE_ROLLED_BACK) {
        TRY(error_raise(&refusal));
        return status == FLASHSTORE_EXISTS ? refuse_without_key(store)
                                           : refuse_authority_behind(store);
    }
    TRY(status);
    return root_refresh(store);
}

flashstore_status store_attach(flashstore *store, const location *known_as,
                               const flashstore_options *options, void *context)
{
    flashstore_status status;
    store_root first_seen;
    int attempts_left = MAX_ATTEMPTS;
    do
        status = take_keys(store, known_as, options, context, &first_seen);
    while ((status == FLASHSTORE_CONFLICT || status == FLASHSTORE_OUTCOME_UNKNOWN) &&
           --attempts_left > 0);
    TRY(status);
    if (options->mode == FLASHSTORE_CREATE_NEW)
        return finish_creating(store);
    store->read_only |= store->keys->is_imported;
    return store->read_only
               ? load_to_read(store)
               : load_to_write(store, &first_seen, options->mode == FLASHSTORE_OPEN_OR_CREATE);
}
