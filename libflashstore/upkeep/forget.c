/* flashstore_forget() and flashstore_retain(): commits that remove snapshots from the catalog. */
#include <stdlib.h>

#include "libflashstore/arguments.h"
#include "libflashstore/store/commit.h"
#include "libflashstore/store/retention.h"
#include "libflashstore/store/snapshot_find.h"
#include "libflashstore/upkeep/reclaim.h"

typedef struct forgetting {
    commit change;
    flashstore *store;
    const char *lineage;
    uint64_t generation;
    const flashstore_retention *policy; /* in place of a generation */
    flashstore_listing *forgotten;
} forgetting;

static flashstore_status forget_one(forgetting *self, catalog *list, const catalog_entry *entry)
{
    if (entry->info.is_pinned)
        return fail_on_snapshot(FAIL(FLASHSTORE_INVALID, "it is pinned: unpin it first"), "forget",
                                &entry->info);
    TRY(listing_add(self->forgotten, &entry->info));
    return catalog_forget(list, (size_t)(entry - list->entries));
}

static flashstore_status apply(commit *change, catalog *list, commit_decision *decision)
{
    forgetting *self = (forgetting *)change;
    listing_clear(self->forgotten);
    bool takes_all = self->generation == FLASHSTORE_EVERY_GENERATION;
    uint64_t generation = takes_all ? FLASHSTORE_LATEST : self->generation;
    const catalog_entry *entry = catalog_find(list, self->lineage, generation);
    if (!entry)
        return fail_no_snapshot(self->store, self->lineage, generation);
    if (self->policy || takes_all)
        TRY(retention_apply(list, self->lineage,
                            takes_all ? &(flashstore_retention){.keep_last = 1} : self->policy,
                            self->forgotten));
    /* Of all generations, that leaves the newest and those that are pinned. */
    for (; entry && !self->policy;
         entry = takes_all ? catalog_find(list, self->lineage, FLASHSTORE_LATEST) : NULL)
        TRY(forget_one(self, list, entry));
    *decision = self->forgotten->count > 0 ? COMMIT_GOES_AHEAD : COMMIT_IS_NEEDLESS;
    return FLASHSTORE_OK;
}

static flashstore_status forget(forgetting *self, flashstore_listing **forgotten)
{
    TRY(store_enter_to_write(self->store));
    TRY(check_name("lineage", self->lineage, FLASHSTORE_MAX_LINEAGE_NAME_BYTES));
    if (!(self->forgotten = calloc(1, sizeof *self->forgotten)))
        return FAIL_NO_MEMORY();
    self->change = (commit){.apply = apply, .frees_space = true};
    flashstore_status status = store_commit(self->store, &self->change);
    if (status == FLASHSTORE_OK && self->change.has_forgotten &&
        (self->policy || self->generation == FLASHSTORE_EVERY_GENERATION))
        reclaim_now(self->store, 0);
    listing_sort(self->forgotten);
    if (status == FLASHSTORE_OK && forgotten)
        *forgotten = self->forgotten;
    else
        flashstore_listing_close(self->forgotten);
    return status;
}

flashstore_status flashstore_forget(flashstore *store, const char *lineage, uint64_t generation,
                                    flashstore_listing **forgotten)
{
    if (forgotten)
        *forgotten = NULL;
    return forget(&(forgetting){.store = store, .lineage = lineage, .generation = generation},
                  forgotten);
}

flashstore_status flashstore_retain(flashstore *store, const char *lineage,
                                    const flashstore_retention *retention,
                                    flashstore_listing **forgotten)
{
    if (forgotten)
        *forgotten = NULL;
    flashstore_retention policy;
    TRY(STRUCT_IN(&policy, retention));
    return forget(&(forgetting){.store = store, .lineage = lineage, .policy = &policy}, forgotten);
}
