/* flashstore_take_over(): a new catalog, under a new authority id, and a record that owns it. */
#include <stdlib.h>

#include "format/key_text.h"
#include "format/segment.h"
#include "libflashstore/arguments.h"
#include "libflashstore/keys/salvage.h"
#include "libflashstore/pipeline/objects.h"
#include "libflashstore/store/attach.h"
#include "libflashstore/store/backends.h"
#include "libflashstore/store/catalog_search.h"
#include "libflashstore/store/diagnosis.h"
#include "libflashstore/store/record_access.h"
#include "libflashstore/store/reserve.h"
#include "libflashstore/store/root.h"
#include "libflashstore/store/secret_authority.h"
#include "support/array.h"
#include "support/clock.h"
#include "support/secret.h"

enum {
    MAX_STEPS_BACK = 64
};

/* How far a mere name in the storage can raise the sequence. */
#define MOST_SKIPPED_SEQUENCES (UINT64_C(1) << 32)

typedef struct takeover {
    flashstore *store;
    flashstore_takeover_options options;
    bool replaces_other_record;
    bool is_owner;    /* this authority owned the store already */
    store_root known; /* the newest that is known to have been committed */
    catalog_heads heads;
    catalog list;
    bool is_forced; /* the newest catalog could not be loaded */
    flashstore_listing *recovered;
} takeover;

static flashstore_status take_keys(takeover *self, const location *known_as)
{
    flashstore *store = self->store;
    const keyring *old = &store->record.scratch->keys;
    store_root old_root;
    flashstore_status found = store_find_record(store, known_as, &old_root);
    if (found == FLASHSTORE_NOT_FOUND && !self->options.key)
        return FAIL(FLASHSTORE_NO_KEY, "the authority (%s) has no key for %s: give an exported one",
                    authority_name(store), store->record.name);
    if (found != FLASHSTORE_NOT_FOUND)
        TRY(found);
    if (self->options.key)
        TRY(key_text_decode(self->options.key, store->keys, &self->known));
    if (found == FLASHSTORE_NOT_FOUND)
        return FLASHSTORE_OK;

    bool is_same = !self->options.key || keyring_is_same_store(old, store->keys);
    if (is_same && keyring_continues(store->keys, old))
        *store->keys = *old;
    if (is_same && old_root.sequence >= self->known.sequence)
        self->known = old_root;
    self->is_owner = is_same && !old->is_imported;
    self->replaces_other_record = !is_same || !keyring_continues(old, store->keys);
    return FLASHSTORE_OK;
}

/* Returns the failure unless the caller has allowed for the loss. */
static flashstore_status accept_loss(takeover *self, flashstore_status status)
{
    if (status != FLASHSTORE_DAMAGED && status != FLASHSTORE_NO_KEY &&
        status != FLASHSTORE_ROLLED_BACK)
        return status;
    self->is_forced = true;
    if (self->options.force)
        return FLASHSTORE_OK;
    return flashstore_fail(status, "%s. Only a forced takeover goes on without the newest catalog",
                           flashstore_error_message());
}

static flashstore_status take_head(takeover *self, const store_root *head)
{
    if (head->sequence == self->known.sequence &&
        !reference_equal(&head->catalog, &self->known.catalog))
        return FLASHSTORE_OK;
    if (self->list.segment_count == 0) {
        flashstore_status status = catalog_load(self->store, &head->catalog, &self->list);
        if (status != FLASHSTORE_OK)
            catalog_truncate(&self->list, 0);
        return status;
    }
    catalog rival = {0};
    flashstore_status status = catalog_load(self->store, &head->catalog, &rival);
    if (status == FLASHSTORE_OK)
        status = salvage_rival(self->store, &self->list, &rival, self->recovered);
    catalog_free(&rival);
    return status;
}

/* Loads the catalogs with the highest sequence up to `most_sequence`. A damaged one may have lost a
 * race with gc, so damage matters only if no other loads. */
static flashstore_status take_heads(takeover *self, uint64_t most_sequence)
{
    catalog_heads *heads = &self->heads;
    heads->count = 0;
    TRY(catalog_search(self->store, 0, most_sequence, heads));
    TRY(accept_loss(self, error_raise(&heads->skip_reason)));
    kept_error damage = {0};
    for (size_t i = 0; i < heads->count; i++) {
        flashstore_status status = take_head(self, &heads->items[i].root);
        if (status != FLASHSTORE_DAMAGED)
            TRY(status);
        error_keep(&damage, status);
    }
    return self->list.segment_count ? FLASHSTORE_OK : accept_loss(self, error_raise(&damage));
}

static flashstore_status find_catalog(takeover *self)
{
    TRY(take_heads(self, UINT64_MAX));
    for (int i = 0; i < MAX_STEPS_BACK && !self->list.segment_count && self->heads.count; i++)
        TRY(take_heads(self, self->heads.items->root.sequence - 1));
    if (self->list.state.sequence < self->known.sequence)
        TRY(accept_loss(self, refuse_stale_storage(self->store, &self->known)));
    return self->is_forced ? salvage_strays(self->store, &self->list, self->recovered)
                           : FLASHSTORE_OK;
}

static void note_owner(keyring *keys, const object_reference *object)
{
    if (!keyring_knows_authority(keys, object->id.authority))
        keyring_add_former_authority(keys, object->id.authority);
}

/* Learns the former owners from the objects' names, since there may have been more since the key
 * was exported. */
static flashstore_status become_owner(takeover *self)
{
    keyring *keys = self->store->keys;
    const catalog *list = &self->list;
    for (size_t i = 0; i < self->heads.count; i++)
        note_owner(keys, &self->heads.items[i].root.catalog);
    for (size_t i = 0; i < list->count.packs; i++)
        note_owner(keys, &list->packs[i].summary.reference);
    for (size_t i = 0; i < list->count.entries; i++)
        for (uint32_t rank = 0; rank < list->entries[i].info.rank_count; rank++)
            note_owner(keys, &list->entries[i].ranks[rank].manifest);
    keyring_add_former_authority(keys, keys->authority_id);
    keys->is_imported = false;
    /* The key may be from before the migration, and the catalog have labels by now. */
    keys->format_version = FORMAT_VERSION;
    return random_fill(keys->authority_id, sizeof keys->authority_id);
}

/* The new catalog's sequence is above every other's, so that imported keys find it. */
static flashstore_status write_catalog(takeover *self, store_root *root)
{
    catalog_state *state = &self->list.state;
    uint64_t newest = max_u64(state->sequence, self->known.sequence);
    if (self->known.sequence >= state->sequence)
        memcpy(state->kv_salt, self->known.kv_salt, KV_SALT_BYTES);
    memcpy(root->kv_salt, state->kv_salt, KV_SALT_BYTES);
    root->sequence = state->sequence =
        max_u64(newest, min_u64(self->heads.listed_sequence, newest + MOST_SKIPPED_SEQUENCES)) + 1;
    state->time_ns = (int64_t)clock_wall_ns();
    catalog_commit own = {.sequence = state->sequence};
    TRY(random_fill(&own.id, sizeof own.id));
    state->collection = state->repair = own.id;
    TRY(catalog_add_commit(&self->list, &own));
    encoder body = {0};
    segment_encode(&body, &self->list, 0);
    return catalog_put(&self->store->objects, &self->list, root->sequence - 1, &body,
                       &root->catalog);
}

static flashstore_status take_over(flashstore *store, const location *known_as,
                                   const flashstore_options *options, void *context)
{
    takeover *self = context;
    self->store = store;
    secret_authority_allow_new_start(&store->record.authority, self->options.force);
    TRY(take_keys(self, known_as));
    if (self->options.only_as_owner)
        TRY(store_enter_to_write(store));
    TRY(require_own_objects(store));
    if (!self->is_owner)
        TRY(require_lasting_keys(store->real_location, store->authority_location, options));
    TRY(find_catalog(self));
    TRY(become_owner(self));
    if (self->replaces_other_record)
        TRY(store_set_record_aside(store));
    store_root root;
    TRY(write_catalog(self, &root));
    flashstore_status status = record_swap(store, store->keys, &root);
    if (status != FLASHSTORE_OK && status != FLASHSTORE_OUTCOME_UNKNOWN)
        storage_abandon(&store->storage, OBJECT_CATALOG, &root.catalog);
    /* Deleting the old catalogs makes the old owner fail if it comes back. After a loss they stay
     * until a gc, in case what was lost turns up. */
    if (status == FLASHSTORE_OK && !self->is_forced)
        IGNORE(store_remove_superseded(store, false));
    return status;
}

flashstore_status flashstore_take_over(const char *text, const flashstore_options *store_options,
                                       const flashstore_takeover_options *options,
                                       flashstore_listing **recovered)
{
    if (recovered)
        *recovered = NULL;
    takeover self = {0};
    TRY(STRUCT_IN(&self.options, options));
    if (!(self.recovered = calloc(1, sizeof *self.recovered)))
        return FAIL_NO_MEMORY();
    flashstore_status status = store_open_with(text, store_options, take_over, &self, NULL);
    catalog_free(&self.list);
    free(self.heads.items);
    listing_sort(self.recovered);
    if (status == FLASHSTORE_OK && recovered)
        *recovered = self.recovered;
    else
        flashstore_listing_close(self.recovered);
    return status;
}
