#include "libflashstore/upkeep/sweep.h"

#include "libflashstore/store/claim.h"
#include "libflashstore/store/objects.h"
#include "libflashstore/store/refusal.h"

flashstore_status sweep_list(const flashstore *store, object_list *listed)
{
    TRY(objects_list(&store->storage, listed));
    size_t count = 0;
    for (size_t i = 0; i < listed->count; i++) {
        const listed_object *object = &listed->objects[i];
        object_id id = object_id_of(object->kind, &object->name);
        if (keyring_knows_authority(store->keys, id.authority))
            listed->objects[count++] = *object;
        else if (!object_is_claim(object))
            return FAIL(FLASHSTORE_NO_KEY,
                        "gc stops at %s, which an authority that this one does not know has "
                        "written: if it has taken %s over, run gc there; if not, move its objects "
                        "out",
                        object->name.text, store->location);
    }
    listed->count = count;
    return FLASHSTORE_OK;
}

flashstore_status sweep_check_root(const flashstore *store, const object_list *listed,
                                   const store_root *root)
{
    for (size_t i = 0; i < listed->count; i++) {
        object_id id = object_id_of(listed->objects[i].kind, &listed->objects[i].name);
        if (id.sequence > root->sequence &&
            memcmp(id.authority, store->keys->authority_id, AUTHORITY_ID_BYTES) == 0)
            return refuse_authority_behind(store);
    }
    return FLASHSTORE_OK;
}

static flashstore_status list_kept(const catalog *list, const sweep_rule *rule, id_set *kept)
{
    for (size_t i = 0; i < rule->kept_segments; i++)
        TRY(id_set_add(kept, &list->segments[i].reference.id));
    for (size_t i = 0; i < list->count.packs; i++) {
        const object_id *id = &list->packs[i].summary.reference.id;
        if (!list->packs[i].is_removed && !id_set_has(rule->dropped_packs, id))
            TRY(id_set_add(kept, id));
    }
    return FLASHSTORE_OK;
}

static bool is_doomed(const sweep_rule *rule, object_kind kind, const object_id *id)
{
    /* A catalog can only become the root that follows the one that it is named for. */
    return id->sequence < (kind == OBJECT_CATALOG ? rule->sequence : rule->fence) ||
           id_set_has(rule->dropped_packs, id);
}

flashstore_status sweep_sort(const census *use, const sweep_rule *rule, object_list *listed,
                             sweep *found)
{
    *found = (sweep){0};
    bool has_reserve = false;
    id_set kept = {0};
    flashstore_status status = list_kept(&use->view.list, rule, &kept);
    for (size_t i = 0; status == FLASHSTORE_OK && i < listed->count; i++) {
        listed_object object = listed->objects[i];
        object_id id = object_id_of(object.kind, &object.name);
        if (object.kind == OBJECT_RESERVE && !has_reserve) {
            has_reserve = true;
        } else if (id_set_has(object.kind == OBJECT_MANIFEST ? &use->manifests : &kept, &id)) {
            continue;
        } else if (is_doomed(rule, object.kind, &id)) {
            listed->objects[i] = listed->objects[found->doomed_count];
            listed->objects[found->doomed_count++] = object;
        } else {
            found->waiting_bytes += object.size;
        }
    }
    id_set_clear(&kept);
    return status;
}
