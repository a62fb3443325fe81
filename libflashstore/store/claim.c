#include "libflashstore/store/claim.h"

#include <stdlib.h>

#include "format/segment.h"
#include "libflashstore/pipeline/objects.h"
#include "libflashstore/store/internal.h"
#include "libflashstore/store/record_access.h"
#include "libflashstore/store/reserve.h"
#include "support/array.h"
#include "support/clock.h"
#include "support/secret.h"

enum {
    MAX_ATTEMPTS = 32,
    MAX_LOST_REPLIES = 4,
    MAX_DOUBLINGS = 10 /* of a pause of up to a millisecond */
};

typedef struct claim {
    flashstore *store;
    store_root root;
    object_list listed;
    occupancy found;
    bool has_head;  /* the root's catalog is listed */
    bool was_empty; /* the root had the sequence 0 */
    bool has_committed;
    bool is_created;
} claim;

static bool is_ours(const keyring *keys, const listed_object *object)
{
    return keyring_knows_authority(keys, object_id_of(object->kind, &object->name).authority);
}

static bool is_blank(const listed_object *object)
{
    object_id id = object_id_of(object->kind, &object->name);
    return object->kind == OBJECT_RESERVE ||
           (object->kind == OBJECT_CATALOG && catalog_id_is_blank(&id));
}

static bool has_catalog_beside(const object_list *listed, const listed_object *reserve)
{
    object_id owner = object_id_of(OBJECT_RESERVE, &reserve->name);
    for (const listed_object *each = listed->objects; each < listed->objects + listed->count;
         each++)
        if (each->kind == OBJECT_CATALOG &&
            memcmp(object_id_of(OBJECT_CATALOG, &each->name).authority, owner.authority,
                   AUTHORITY_ID_BYTES) == 0)
            return true;
    return false;
}

static occupancy occupancy_of(const object_list *listed, const keyring *keys)
{
    occupancy found = {0};
    for (size_t i = 0; i < listed->count; i++) {
        const listed_object *object = &listed->objects[i];
        if (is_ours(keys, object)) {
            found.has_contents |= !is_blank(object);
            found.has_catalog |= object->kind == OBJECT_CATALOG;
            found.has_reserve |= object->kind == OBJECT_RESERVE;
        } else {
            found.is_taken |= !object_is_claim(object) || (object->kind == OBJECT_RESERVE &&
                                                           has_catalog_beside(listed, object));
        }
    }
    return found;
}

flashstore_status occupancy_find(const flashstore *store, const keyring *keys, occupancy *found)
{
    object_list listed = {0};
    flashstore_status status = objects_list(&store->storage, &listed);
    *found = occupancy_of(&listed, keys);
    free(listed.objects);
    return status;
}

static bool lists_head(const object_list *listed, const store_root *root)
{
    for (unsigned copy = 0; copy < CATALOG_COPIES; copy++) {
        object_name head = object_name_of(OBJECT_CATALOG, &root->catalog.id, copy);
        if (object_list_find(listed, &head))
            return true;
    }
    return false;
}

flashstore_status store_holds_claim(const flashstore *store, const store_root *root, bool *holds)
{
    *holds = false;
    if (root->sequence == 0 || !catalog_id_is_blank(&root->catalog.id))
        return FLASHSTORE_OK;
    object_list listed = {0};
    flashstore_status status = storage_list(&store->storage, OBJECT_CATALOG, &listed);
    if (status == FLASHSTORE_OK)
        status = storage_list(&store->storage, OBJECT_RESERVE, &listed);
    *holds = lists_head(&listed, root) && occupancy_of(&listed, store->keys).has_reserve;
    for (size_t i = 0; i < listed.count; i++) {
        const listed_object *each = &listed.objects[i];
        *holds &= is_ours(store->keys, each) && is_blank(each) &&
                  object_id_of(each->kind, &each->name).sequence <= root->sequence;
    }
    free(listed.objects);
    return status;
}

static flashstore_status list_location(claim *self)
{
    self->listed.count = 0;
    TRY(objects_list(&self->store->storage, &self->listed));
    self->found = occupancy_of(&self->listed, self->store->keys);
    self->has_head = lists_head(&self->listed, &self->root);
    return FLASHSTORE_OK;
}

/* Deletes the listed blank objects of one kind, either ours or other stores'. It reorders the
 * listing. */
static flashstore_status remove_claims(claim *self, object_kind kind, bool ours)
{
    listed_object *objects = self->listed.objects;
    size_t count = 0;
    for (size_t i = 0; i < self->listed.count; i++) {
        listed_object object = objects[i];
        if (object.kind == kind && is_blank(&object) &&
            is_ours(self->store->keys, &object) == ours) {
            objects[i] = objects[count];
            objects[count++] = object;
        }
    }
    return objects_remove(&self->store->storage, objects, count);
}

static flashstore_status write_blank_catalog(flashstore *store, store_root *root)
{
    catalog list = {.state = {.sequence = ++root->sequence, .time_ns = (int64_t)clock_wall_ns()}};
    memcpy(list.state.kv_salt, root->kv_salt, KV_SALT_BYTES);
    catalog_commit own = {.sequence = root->sequence};
    TRY(random_fill(&own.id, sizeof own.id));
    list.state.collection = own.id;
    flashstore_status status = catalog_add_commit(&list, &own);
    if (status == FLASHSTORE_OK) {
        encoder body = {0};
        segment_encode(&body, &list, 0);
        status = catalog_put(&store->objects, &list, root->sequence - 1, &body, &root->catalog);
    }
    catalog_free(&list);
    return status;
}

/* After a lost reply this repeats the swap until one succeeds, since a root that can be read may
 * not be durable yet. */
static flashstore_status swap_until_known(flashstore *store, const store_root *sent)
{
    flashstore_status status = record_swap(store, store->keys, sent);
    if (status != FLASHSTORE_OK && status != FLASHSTORE_OUTCOME_UNKNOWN)
        storage_abandon(&store->storage, OBJECT_CATALOG, &sent->catalog);
    if (status != FLASHSTORE_OUTCOME_UNKNOWN)
        return status;
    for (int round = 0; round < MAX_LOST_REPLIES; round++) {
        uint64_t version = store->record.version;
        store_root root;
        if (record_refresh(store, &root) != FLASHSTORE_OK)
            break;
        bool has_moved = store->record.version != version;
        if (has_moved && !reference_equal(&root.catalog, &sent->catalog))
            return FAIL(FLASHSTORE_CONFLICT, "another writer committed first");
        if (record_swap(store, store->keys, has_moved ? &root : sent) == FLASHSTORE_OK)
            return FLASHSTORE_OK;
    }
    return FAIL(FLASHSTORE_OUTCOME_UNKNOWN,
                "outcome unknown: %s may or may not have been created: %s", store->location,
                flashstore_error_message());
}

static flashstore_status commit_blank_catalog(claim *self)
{
    TRY(write_blank_catalog(self->store, &self->root));
    TRY(swap_until_known(self->store, &self->root));
    self->has_committed = true;
    self->is_created |= self->root.sequence == 1;
    return list_location(self);
}

/* If two creators both withdraw, the one that lists later finds the location free and tries
 * again. */
static flashstore_status withdraw(claim *self)
{
    flashstore *store = self->store;
    if (!self->was_empty && !self->has_committed && !(self->has_head && self->root.sequence == 1))
        return FLASHSTORE_EXISTS;
    if (self->found.has_reserve) {
        TRY(remove_claims(self, OBJECT_RESERVE, true));
        TRY(list_location(self));
    }
    if (!self->found.is_taken)
        return FAIL(FLASHSTORE_CONFLICT, "another host keeps creating %s", store->location);
    TRY(remove_claims(self, OBJECT_CATALOG, true));
    TRY(record_refresh(store, &self->root));
    if (self->was_empty && self->root.sequence > 0 && catalog_id_is_blank(&self->root.catalog.id))
        TRY(record_swap(store, store->keys, &(store_root){0}));
    return FLASHSTORE_EXISTS;
}

/* Another rank may have committed since the record was read. */
static flashstore_status refuse_unless_outdated(claim *self)
{
    store_root root;
    TRY(record_refresh(self->store, &root));
    return root.sequence == self->root.sequence
               ? FLASHSTORE_ROLLED_BACK
               : FAIL(FLASHSTORE_CONFLICT, "%s keeps changing", self->store->location);
}

/* A store that has claimed its location works without a reserve, as it must on a full disk. */
static flashstore_status put_reserve(claim *self)
{
    flashstore_status status = reserve_create(self->store, self->root.sequence);
    if (self->has_committed)
        TRY(status);
    return list_location(self);
}

static flashstore_status attempt(claim *self)
{
    TRY(record_refresh(self->store, &self->root));
    if (!catalog_id_is_blank(&self->root.catalog.id))
        return FLASHSTORE_OK;
    self->was_empty |= self->root.sequence == 0;
    TRY(list_location(self));
    if (self->found.has_contents)
        return self->has_head ? FLASHSTORE_OK : refuse_unless_outdated(self);
    if (!self->found.is_taken && !self->has_head)
        TRY(commit_blank_catalog(self));
    if (!self->found.is_taken && !self->found.has_reserve)
        TRY(put_reserve(self));
    if (self->found.is_taken)
        return withdraw(self);
    if (!self->has_head)
        return FAIL(FLASHSTORE_CONFLICT, "%s keeps losing its catalog", self->store->location);
    /* Without its catalog, a rival that is slow to put its reserve has no claim. */
    TRY(remove_claims(self, OBJECT_CATALOG, false));
    return remove_claims(self, OBJECT_RESERVE, false);
}

flashstore_status store_claim(flashstore *store, bool *is_created)
{
    claim self = {.store = store};
    flashstore_status status = attempt(&self);
    for (unsigned attempts = 1; status == FLASHSTORE_CONFLICT && attempts < MAX_ATTEMPTS;
         attempts++) {
        uint64_t random;
        if ((status = random_fill(&random, sizeof random)) != FLASHSTORE_OK)
            break;
        sleep_ns(random % (MILLISECOND_NS << min_u64(attempts, MAX_DOUBLINGS)));
        status = attempt(&self);
    }
    free(self.listed.objects);
    *is_created = self.is_created;
    return status;
}
