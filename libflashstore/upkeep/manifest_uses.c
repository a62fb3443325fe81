#include "libflashstore/upkeep/manifest_uses.h"

#include <search.h>
#include <stdlib.h>

#include "libflashstore/store/manifest_reader.h"

static manifest_use *find(const manifest_uses *uses, const object_id *id)
{
    manifest_use **found = tfind(id, &uses->tree, compare_object_ids);
    return found ? *found : NULL;
}

static void queue(manifest_uses *uses, manifest_use *use)
{
    if (use->is_queued)
        return;
    use->is_queued = true;
    use->next_queued = uses->queued;
    uses->queued = use;
}

static flashstore_status find_or_add(manifest_uses *uses, const object_reference *manifest,
                                     manifest_use **use)
{
    if ((*use = find(uses, &manifest->id)))
        return FLASHSTORE_OK;
    manifest_use *added = calloc(1, sizeof *added);
    if (added)
        added->reference = *manifest;
    if (!added || !tsearch(added, &uses->tree, compare_object_ids)) {
        free(added);
        return FAIL_NO_MEMORY();
    }
    queue(uses, *use = added);
    return FLASHSTORE_OK;
}

flashstore_status manifest_uses_hold(manifest_uses *uses, const manifest_chain *chain,
                                     manifest_use **head)
{
    *head = NULL;
    for (uint32_t i = 0; i < chain->length; i++) {
        manifest_use *parent = *head;
        TRY(find_or_add(uses, &chain->links[i], head));
        (*head)->parent = parent;
    }
    for (manifest_use *use = *head; use && use->holders++ == 0;)
        use = use->parent;
    return FLASHSTORE_OK;
}

void manifest_uses_release(manifest_uses *uses, manifest_use *head)
{
    for (manifest_use *use = head; use && --use->holders == 0; use = use->parent)
        queue(uses, use);
}

bool manifest_uses_has(const manifest_uses *uses, const object_id *id)
{
    const manifest_use *use = find(uses, id);
    return use && use->holders > 0;
}

flashstore_status manifest_uses_add_forgotten(manifest_uses *uses, const flashstore *store,
                                              reference_list *links)
{
    while (links->count > 0) {
        size_t unknown = 0;
        for (size_t i = 0; i < links->count; i++) {
            object_reference link = links->items[i];
            if (reference_is_null(&link) || find(uses, &link.id))
                continue;
            TRY(find_or_add(uses, &link, &(manifest_use *){0}));
            links->items[unknown++] = link;
        }
        links->count = unknown;
        TRY(manifests_read_parents(&store->objects, links->items, links->count));
    }
    return FLASHSTORE_OK;
}

bool manifest_uses_has_unused(const manifest_uses *uses, uint64_t kept_below)
{
    const manifest_use *use = uses->queued;
    while (use && (use->holders > 0 || use->reference.id.sequence < kept_below))
        use = use->next_queued;
    return use;
}

void manifest_uses_remove_unused(manifest_uses *uses, uint64_t kept_below, remover *unwanted)
{
    for (manifest_use **next = &uses->queued; *next;) {
        manifest_use *use = *next;
        if (use->reference.id.sequence < kept_below) {
            next = &use->next_queued;
            continue;
        }
        *next = use->next_queued;
        use->is_queued = false;
        if (use->holders > 0)
            continue;
        remover_add(unwanted, OBJECT_MANIFEST, &use->reference);
        tdelete(use, &uses->tree, compare_object_ids);
        free(use);
    }
}

void manifest_uses_clear(manifest_uses *uses)
{
    tdestroy(uses->tree, free);
    *uses = (manifest_uses){0};
}
