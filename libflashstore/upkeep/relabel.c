/* flashstore_relabel() and flashstore_pin(): commits that change a listed snapshot's entry. */
#include "format/labels.h"
#include "libflashstore/arguments.h"
#include "libflashstore/store/commit.h"
#include "libflashstore/store/record_access.h"
#include "libflashstore/store/snapshot_find.h"

typedef struct relabelling {
    commit change;
    flashstore *store;
    const char *lineage;
    uint64_t generation;
    const flashstore_label *labels;
    size_t label_count;
    const bool *is_pinned; /* NULL leaves the pin as it is */
} relabelling;

static bool have_same_labels(const flashstore_snapshot_info *a, const flashstore_snapshot_info *b)
{
    bool are_same = a->is_pinned == b->is_pinned && a->label_count == b->label_count;
    for (size_t i = 0; are_same && i < a->label_count; i++)
        are_same = strcmp(a->labels[i].name, b->labels[i].name) == 0 &&
                   strcmp(a->labels[i].value, b->labels[i].value) == 0;
    return are_same;
}

static flashstore_status apply(commit *change, catalog *list, commit_decision *decision)
{
    const relabelling *self = (relabelling *)change;
    const catalog_entry *listed = catalog_find(list, self->lineage, self->generation);
    if (!listed)
        return fail_no_snapshot(self->store, self->lineage, self->generation);
    label_set labels;
    label_set_take(&labels, &listed->info);
    TRY(fail_on_snapshot(label_set_change(&labels, self->labels, self->label_count), "label",
                         &listed->info));
    if (self->is_pinned)
        labels.is_pinned = *self->is_pinned;
    catalog_entry changed = *listed;
    label_set_lend(&labels, &changed.info);
    if (!have_same_labels(&changed.info, &listed->info))
        return catalog_put_in_order(list, &changed);
    *decision = COMMIT_IS_NEEDLESS;
    return FLASHSTORE_OK;
}

static flashstore_status relabel(relabelling *self)
{
    TRY(store_enter_to_write(self->store));
    TRY(check_name("lineage", self->lineage, FLASHSTORE_MAX_LINEAGE_NAME_BYTES));
    TRY(store_upgrade_format(self->store));
    self->change.apply = apply;
    /* To make room on a full disk, one must be able to unpin. */
    self->change.frees_space = self->is_pinned && !*self->is_pinned;
    return store_commit(self->store, &self->change);
}

flashstore_status flashstore_relabel(flashstore *store, const char *lineage, uint64_t generation,
                                     const flashstore_label *labels, size_t label_count)
{
    if (label_count > 0)
        REQUIRE(labels);
    return relabel(&(relabelling){.store = store,
                                  .lineage = lineage,
                                  .generation = generation,
                                  .labels = labels,
                                  .label_count = label_count});
}

flashstore_status flashstore_pin(flashstore *store, const char *lineage, uint64_t generation,
                                 bool is_pinned)
{
    return relabel(&(relabelling){
        .store = store, .lineage = lineage, .generation = generation, .is_pinned = &is_pinned});
}
