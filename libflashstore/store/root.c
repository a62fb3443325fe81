#include "libflashstore/store/root.h"

#include <inttypes.h>
#include <stdlib.h>

#include "format/tail.h"
#include "libflashstore/store/objects.h"
#include "support/secret.h"

flashstore_status record_read(flashstore *store, const char *name, store_root *root)
{
    record_scratch *scratch = store->scratch;
    uint64_t version = 0;
    scratch->size = 0;
    TRY(store->authority.read(store->authority.context, name, scratch->bytes, &scratch->size,
                              &version));
    if (scratch->size > sizeof scratch->bytes || version == 0)
        return FAIL(FLASHSTORE_INVALID,
                    "the authority gave a record an impossible size or version");
    store->record_version = version;
    flashstore_status status = record_decode(scratch->bytes, scratch->size, &scratch->keys, root);
    if (status != FLASHSTORE_OK)
        return flashstore_fail(status, "cannot open %s: %s", store->location,
                               flashstore_error_message());
    return FLASHSTORE_OK;
}

flashstore_status record_swap(flashstore *store, const store_root *root)
{
    encoder record = {0};
    record_encode(&record, store->keys, root);
    flashstore_status status = encode_finish(&record);
    if (status == FLASHSTORE_OK) {
        status = store->authority.swap(store->authority.context, store->record_name,
                                       store->record_version, record.bytes, record.size);
        secret_wipe(record.bytes, record.size);
    }
    free(record.bytes);
    return status;
}

flashstore_status survey_storage(const flashstore *store, storage_survey *survey)
{
    *survey = (storage_survey){0};
    object_list found = {0};
    flashstore_status status = FLASHSTORE_OK;
    for (object_kind kind = OBJECT_CATALOG; kind >= OBJECT_PACK && !found.count; kind--)
        if ((status = storage_list(&store->storage, kind, &found)) != FLASHSTORE_OK)
            break;
    survey->has_objects = found.count > 0;
    survey->has_catalogs = found.count > 0 && found.objects->kind == OBJECT_CATALOG;

    const size_t enough = 8;
    for (size_t i = 0; i < found.count && i < enough && !survey->has_id; i++) {
        const listed_object *object = &found.objects[i];
        uint8_t bytes[TRAILER_BYTES];
        trailer end;
        survey->has_id = object->size >= sizeof bytes &&
                         storage_read(&store->storage, &object->name, object->size - sizeof bytes,
                                      bytes, sizeof bytes) == FLASHSTORE_OK &&
                         trailer_decode(bytes, &end) == FLASHSTORE_OK;
        if (survey->has_id)
            memcpy(survey->store_id, end.store_id, sizeof end.store_id);
    }
    free(found.objects);
    return status;
}

static flashstore_status refuse_stale_storage(const flashstore *store, const store_root *root)
{
    storage_survey survey;
    TRY(survey_storage(store, &survey));
    if (!survey.has_objects)
        return FAIL(
            FLASHSTORE_ROLLED_BACK,
            "the store %s was deleted, emptied or not mounted: the authority last saw it at "
            "sequence %" PRIu64 ". To start a new one there, run flashstore init",
            store->location, root->sequence);
    if (survey.has_id && memcmp(survey.store_id, store->keys->store_id, STORE_ID_BYTES) != 0) {
        char expected[2 * STORE_ID_BYTES + 1], found[2 * STORE_ID_BYTES + 1];
        hex_text(expected, store->keys->store_id, STORE_ID_BYTES);
        hex_text(found, survey.store_id, STORE_ID_BYTES);
        return FAIL(
            FLASHSTORE_ROLLED_BACK,
            "another store was substituted for %s: it holds store %s, not %s. If that one was "
            "there before a newer was created, it is known as '%s#%s'",
            store->location, found, expected, store->record_name, found);
    }
    /* Every state that a store was ever in has one. */
    if (!survey.has_catalogs)
        return FAIL(FLASHSTORE_DAMAGED, "the store %s has lost all its catalogs", store->location);
    return FAIL(FLASHSTORE_ROLLED_BACK,
                "the store %s was rolled back: it lacks %s, which the authority committed as "
                "sequence %" PRIu64,
                store->location, object_name_of(OBJECT_CATALOG, &root->catalog.id, 0).text,
                root->sequence);
}

flashstore_status refuse_authority_behind(const flashstore *store)
{
    return FAIL(FLASHSTORE_ROLLED_BACK,
                "the authority (%s) is older than the store %s, which has commits that it does not "
                "know: bring back its newest copy. Until then the store can only be read, as far "
                "as it knows it",
                authority_name(store), store->location);
}

static flashstore_status require_head(const flashstore *store, const store_root *root)
{
    for (unsigned copy = 0; copy < CATALOG_COPIES; copy++) {
        object_name name = object_name_of(OBJECT_CATALOG, &root->catalog.id, copy);
        uint8_t byte;
        if (storage_read(&store->storage, &name, 0, &byte, 1) != FLASHSTORE_NOT_FOUND)
            return FLASHSTORE_OK;
    }
    return refuse_stale_storage(store, root);
}

/* How many of the catalog's segments lie at and below `segment`; SIZE_MAX if it has no such one. */
static size_t depth_of(const catalog *list, const object_reference *segment)
{
    for (size_t i = 0; i < list->segment_count; i++)
        if (reference_equal(&list->segments[i].reference, segment))
            return i + 1;
    return reference_is_null(segment) ? 0 : SIZE_MAX;
}

flashstore_status catalog_load(const flashstore *store, const object_reference *head, catalog *list)
{
    loaded_object loaded[MAX_CATALOG_CHAIN];
    object_reference chain[MAX_CATALOG_CHAIN + 1] = {*head};
    size_t count = 0;
    flashstore_status status = FLASHSTORE_OK;
    while (status == FLASHSTORE_OK && depth_of(list, &chain[count]) == SIZE_MAX) {
        status = count < MAX_CATALOG_CHAIN
                     ? object_load(store, OBJECT_CATALOG, &chain[count], &loaded[count])
                     : FAIL(FLASHSTORE_DAMAGED, "the catalog's chain is too long");
        if (status == FLASHSTORE_OK) {
            chain[count + 1] = catalog_decode_parent(&loaded[count].body);
            count++;
        }
    }
    if (status == FLASHSTORE_OK)
        catalog_truncate(list, depth_of(list, &chain[count]));
    while (count-- > 0) {
        if (status == FLASHSTORE_OK &&
            (status = catalog_apply(&loaded[count].body, list, &chain[count])) != FLASHSTORE_OK)
            status = fail_on_object(status, &loaded[count].name);
        loaded_object_free(&loaded[count]);
    }
    return status;
}

void store_set_root(flashstore *store, const store_root *root)
{
    store->root = *root;
    store->snapshot_count = store->catalog.entry_count;
    if (store->snapshot_count > 0)
        memcpy(store->last_commit_id, store->catalog.entries[store->snapshot_count - 1].commit_id,
               COMMIT_ID_BYTES);
}

/* If not, the index and the lineages' baselines would refer to what the store no longer has. */
static bool catalog_continues(const flashstore *store)
{
    size_t count = store->snapshot_count;
    return count == 0 || (store->catalog.entry_count >= count &&
                          memcmp(store->catalog.entries[count - 1].commit_id, store->last_commit_id,
                                 COMMIT_ID_BYTES) == 0);
}

static flashstore_status refuse_stale_authority(const flashstore *store)
{
    return FAIL(FLASHSTORE_ROLLED_BACK, "the authority (%s) was rolled back since %s was opened",
                authority_name(store), store->location);
}

flashstore_status record_refresh(flashstore *store, store_root *root)
{
    flashstore_status status = record_read(store, store->record_name, root);
    if (status == FLASHSTORE_NOT_FOUND)
        return FAIL(FLASHSTORE_NO_KEY, "the authority (%s) no longer has its record of %s",
                    authority_name(store), store->location);
    TRY(status);
    if (!keyring_equal(&store->scratch->keys, store->keys))
        return FAIL(FLASHSTORE_ROLLED_BACK,
                    "a new store has taken the place of %s since it was opened", store->location);
    if (root->sequence < store->root.sequence ||
        (root->sequence == store->root.sequence &&
         !reference_equal(&root->catalog, &store->root.catalog)))
        return refuse_stale_authority(store);
    return FLASHSTORE_OK;
}

flashstore_status store_refresh(flashstore *store)
{
    store_root root;
    TRY(record_refresh(store, &root));

    /* Even when the root has not moved, so that a long-lived handle notices a rollback. */
    bool known = depth_of(&store->catalog, &root.catalog) != SIZE_MAX;
    kept_error failure = {0};
    error_keep(&failure, catalog_load(store, &root.catalog, &store->catalog));
    if (root.sequence > 0 && (known || failure.status == FLASHSTORE_DAMAGED))
        TRY(require_head(store, &root));
    TRY(error_raise(&failure));
    if (!catalog_continues(store))
        return refuse_stale_authority(store);
    store_set_root(store, &root);
    return FLASHSTORE_OK;
}
