/* flashstore_restore(): matches a lineage's members with a snapshot's regions, and fills them. */
#include <inttypes.h>
#include <stdlib.h>

#include "libflashstore/arguments.h"
#include "libflashstore/checkpoint/baseline.h"
#include "libflashstore/checkpoint/fill_spans.h"
#include "libflashstore/checkpoint/joined_regions.h"
#include "libflashstore/store/snapshot_find.h"
#include "libflashstore/store/table_prefetch.h"

typedef struct restorer {
    flashstore_lineage *lineage;
    flashstore_restore_options options;
    found_snapshot entry;
    resolved_snapshot snapshot;
    joined_regions regions;
    lease_set leases;
    table_prefetch tables;
    span_list list;
    member **new_blobs; /* for each span, or NULL; they join the lineage only on success */
    flashstore_stats stats;
} restorer;

/* A stored blob is restored into a new blob, unless the lineage has a region of that name. */
static flashstore_status add_span(restorer *self, const joined_region *region)
{
    member *target = lineage_find(self->lineage, region->info.name);
    if (target ? target->is_blob : region->info.kind == FLASHSTORE_REGION_BLOB) {
        TRY(member_create_blob(region->info.name, region->info.size, &target));
        self->new_blobs[self->list.count] = target;
    }
    if (!target)
        return FAIL(FLASHSTORE_INVALID,
                    "it has a region '%s' of %" PRIu64 " bytes, which was not added: add it, or "
                    "name the regions to restore",
                    region->info.name, region->info.size);
    if (target->memory.size != region->info.size)
        return FAIL(FLASHSTORE_INVALID,
                    "its region '%s' has %" PRIu64
                    " bytes, but the one that was added has %" PRIu64,
                    region->info.name, region->info.size, target->memory.size);
    bool unreadable = is_streamed(&target->memory) && !target->memory.read;
    bool skipped = self->options.overwrite || target->is_blob || unreadable;
    joined_region_add_spans(region, (span){.memory = target->memory, .skipped = skipped},
                            &self->list);
    return FLASHSTORE_OK;
}

static flashstore_status fail_not_in_snapshot(const char *name)
{
    return FAIL(FLASHSTORE_NOT_FOUND, "it has no region or blob named '%s'", name);
}

static flashstore_status match_all(restorer *self)
{
    const member_set *members = &self->lineage->regions;
    for (size_t i = 0; i < self->regions.count; i++)
        TRY(add_span(self, &self->regions.items[i]));
    for (size_t i = 0; i < members->count; i++)
        if (!joined_regions_find(&self->regions, members->in_order[i]->name))
            return fail_not_in_snapshot(members->in_order[i]->name);
    return FLASHSTORE_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static flashstore_status match_sorted(restorer *self, const char **names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const joined_region *region = joined_regions_find(&self->regions, names[i]);
        if (!region)
            return fail_not_in_snapshot(names[i]);
        if (i == 0 || strcmp(names[i - 1], names[i]) != 0)
            TRY(add_span(self, region));
    }
    return FLASHSTORE_OK;
}

static flashstore_status match_named(restorer *self)
{
    size_t count = self->options.name_count;
    for (size_t i = 0; i < count; i++)
        TRY(check_name("region", self->options.names[i], FLASHSTORE_MAX_REGION_NAME_BYTES));
    const char **names = calloc(count + 1, sizeof(char *));
    if (!names)
        return FAIL_NO_MEMORY();
    memcpy(names, self->options.names, count * sizeof(char *));
    qsort(names, count, sizeof(char *), compare_names);
    flashstore_status status = match_sorted(self, names, count);
    free(names);
    return status;
}

static flashstore_status replace_blobs(restorer *self)
{
    member_set *members = &self->lineage->blobs;
    if (!self->options.names)
        member_set_free(members);
    for (size_t i = 0; i < self->list.count; i++) {
        member *blob = self->new_blobs[i];
        self->new_blobs[i] = NULL;
        if (blob)
            TRY(member_set_put(members, blob));
    }
    return FLASHSTORE_OK;
}

static flashstore_status restore(restorer *self, progress *reports)
{
    flashstore *store = self->lineage->store;
    if (self->entry.info.rank_count != self->lineage->rank_count)
        return FAIL(FLASHSTORE_INVALID, "its ranks number %u, and the lineage was opened for %u",
                    self->entry.info.rank_count, self->lineage->rank_count);
    /* The baseline is often the snapshot to restore, and a second map would double the memory per
     * page. */
    lineage_take_baseline(self->lineage, &self->snapshot);
    if (!reference_equal(&self->snapshot.chain.head, &self->entry.manifest))
        table_prefetch_start(&self->tables, store, &self->entry.manifest);
    TRY(snapshot_load(store, NULL, &self->entry.manifest, &self->snapshot));
    snapshot_map_clear_changes(&self->snapshot.map);
    TRY(leases_take_for_reading(store, &self->leases, &self->snapshot.map));
    leases_end_opening(store, &self->leases);
    TRY(joined_regions_load(store, &self->snapshot.map, &self->regions));

    size_t most = self->snapshot.map.count + 1;
    self->list = (span_list){.spans = calloc(most, sizeof(span)),
                             .page_bytes = self->snapshot.map.page_bytes};
    self->new_blobs = calloc(most, sizeof(member *));
    if (!self->list.spans || !self->new_blobs)
        return FAIL_NO_MEMORY();
    TRY(member_set_sort(&self->lineage->regions));
    TRY(self->options.names ? match_named(self) : match_all(self));
    TRY(spans_locate(&self->list, &store->spaces, SPANS_WRITE));

    reports->done_bytes = reports->total_bytes = 0;
    TRY(fill_spans(store, &self->snapshot.map, &self->list, &self->options, reports, &self->stats));
    TRY(progress_finish(reports));
    TRY(replace_blobs(self));
    self->stats.generation = self->entry.info.generation;
    self->stats.logical_bytes = reports->total_bytes;
    lineage_set_baseline(self->lineage, &self->snapshot, self->stats.generation);
    lineage_note_last_generation(self->lineage, self->entry.last_generation, NULL);
    self->lineage->stats = self->stats;
    return FLASHSTORE_OK;
}

static flashstore_status attempt(restorer *self, uint64_t generation, progress *reports)
{
    flashstore_lineage *lineage = self->lineage;
    self->snapshot = resolved_snapshot_empty(lineage->store);
    leases_begin_opening(lineage->store, &self->leases);
    flashstore_status status =
        store_find_snapshot(lineage->store, lineage->name, generation, lineage->rank, &self->entry);
    if (status == FLASHSTORE_OK)
        status = fail_reading(lineage->store, restore(self, reports), "restore", &self->entry);
    else if (status == FLASHSTORE_NOT_FOUND && generation == FLASHSTORE_LATEST)
        lineage_note_last_generation(lineage, self->entry.last_generation, NULL);
    table_prefetch_finish(&self->tables);
    leases_release(lineage->store, &self->leases);
    for (size_t i = 0; self->new_blobs && i < self->list.count; i++)
        member_release(self->new_blobs[i]);
    free(self->new_blobs);
    free(self->list.spans);
    joined_regions_free(&self->regions);
    resolved_snapshot_clear(&self->snapshot);
    return status;
}

flashstore_status flashstore_restore(flashstore_lineage *lineage, uint64_t generation,
                                     const flashstore_restore_options *options)
{
    double start = seconds_now();
    TRY(lineage_enter_idle(lineage));
    flashstore_restore_options given;
    TRY(STRUCT_IN(&given, options));
    if (given.name_count > 0)
        REQUIRE(given.names);
    if (generation == FLASHSTORE_LATEST && lineage->rank_count > 1)
        return FAIL(
            FLASHSTORE_INVALID,
            "the ranks of '%s' must all restore one generation: let one of them ask for the "
            "latest, and tell the others",
            lineage->name);

    progress reports = {.callback = given.progress, .context = given.context};
    restorer self;
    flashstore_status status;
    progress_enter(&reports);
    int attempts = 0;
    do {
        self = (restorer){.lineage = lineage, .options = given};
        status = attempt(&self, generation, &reports);
    } while (should_read_newer(lineage->store, status, &self.entry, ++attempts));
    progress_leave(&reports);
    TRY(status);
    lineage->stats.seconds = seconds_now() - start;
    return FLASHSTORE_OK;
}
