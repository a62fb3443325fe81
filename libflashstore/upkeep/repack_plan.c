#include "libflashstore/upkeep/repack_plan.h"

#include <stdlib.h>

#include "support/array.h"
#include "support/bitmap.h"

enum {
    UNUSED_SHARE = 20, /* one unused byte may stay for so many bytes in use */
    /* Each is at most half of what fills a new pack, so a full one is never merged again. */
    SMALL_PACK_BYTES = 8 << 20,
    SMALL_PACK_PAGES = 1 << 13,
    SMALL_PACK_KEYS = MAX_PACK_KEYS / 2
};

typedef struct candidate {
    uint32_t pack;
    bool is_small;
    uint64_t used_bytes;
    uint64_t unused_bytes;
} candidate;

static int compare_density(const void *a, const void *b)
{
    const candidate *x = a, *y = b;
    uint64_t first = x->used_bytes * y->unused_bytes, second = y->used_bytes * x->unused_bytes;
    return first != second ? (first < second ? -1 : 1) : x->pack < y->pack ? -1 : 1;
}

static int compare_positions(const void *a, const void *b)
{
    return ((const candidate *)a)->pack < ((const candidate *)b)->pack ? -1 : 1;
}

/* Pre-copy leaves unused pages in the packs of a snapshot. A lineage may keep half a snapshot's
 * size of them. */
typedef struct allowance {
    uint64_t *sequences; /* of its snapshots, in order */
    size_t count;
    size_t capacity;
    uint64_t bytes;
} allowance;

static flashstore_status find_allowance(const catalog *list, const char *lineage, allowance *found)
{
    TRY(ARRAY_RESERVE(found->sequences, found->capacity, 1));
    for (size_t i = 0; *lineage && i < list->count.entries; i++) {
        const catalog_entry *entry = &list->entries[i];
        if (!entry_is_snapshot(entry) || strcmp(entry->info.lineage, lineage) != 0)
            continue;
        TRY(ARRAY_RESERVE(found->sequences, found->capacity,
                          found->count + entry->info.rank_count));
        found->bytes = 0;
        for (uint32_t rank = 0; rank < entry->info.rank_count; rank++) {
            found->sequences[found->count++] = entry->ranks[rank].manifest.id.sequence;
            found->bytes += entry->ranks[rank].logical_bytes / 2;
        }
    }
    qsort(found->sequences, found->count, sizeof *found->sequences, compare_u64);
    return FLASHSTORE_OK;
}

static bool is_sparse(uint64_t used_bytes, uint64_t unused_bytes)
{
    return 2 * unused_bytes >= used_bytes;
}

static size_t list_candidates(const mark_phase *marked, const repack_rule *rule,
                              const allowance *allowed, candidate *candidates)
{
    size_t count = 0;
    for (uint32_t i = 0; i < marked->pack_count; i++) {
        const pack_use *used = &marked->packs[i];
        const catalog_pack *pack = &used->pack;
        uint64_t unused_bytes = pack->summary.reference.data_bytes - used->bytes;
        bool may_be_worthwhile =
            rule->is_thorough || is_sparse(used->bytes, unused_bytes) ||
            (unused_bytes > 0 && bsearch(&pack->summary.reference.id.sequence, allowed->sequences,
                                         allowed->count, sizeof *allowed->sequences, compare_u64));
        if (used->page_count == 0 || !may_be_worthwhile || rule->spares(rule->context, pack))
            continue;
        candidates[count++] = (candidate){
            .pack = i,
            .is_small = used->bytes < SMALL_PACK_BYTES && used->page_count < SMALL_PACK_PAGES &&
                        min_u64(pack->summary.key_count, used->page_count) < SMALL_PACK_KEYS,
            .used_bytes = used->bytes,
            .unused_bytes = unused_bytes};
    }
    return count;
}

/* The candidates come sparsest first. Moves those worth rewriting to the front, and returns their
 * count. */
static size_t choose(candidate *candidates, size_t count)
{
    uint64_t used_bytes = 0, unused_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        used_bytes += candidates[i].used_bytes;
        unused_bytes += candidates[i].unused_bytes;
    }
    size_t sparse = 0;
    while (unused_bytes > used_bytes / UNUSED_SHARE)
        unused_bytes -= candidates[sparse++].unused_bytes;
    size_t chosen = sparse;
    for (size_t i = sparse; i < count; i++)
        if (candidates[i].is_small)
            candidates[chosen++] = candidates[i];
    return chosen == 1 && sparse == 0 ? 0 : chosen;
}

/* The same, for a collection that is not thorough. */
static size_t choose_lightly(const candidate *candidates, size_t count, uint64_t allowed_bytes)
{
    for (; count > 0; count--) {
        const candidate *densest = &candidates[count - 1];
        if (is_sparse(densest->used_bytes, densest->unused_bytes) ||
            densest->unused_bytes > allowed_bytes)
            break;
        allowed_bytes -= densest->unused_bytes;
    }
    return count;
}

static flashstore_status add_pack(repack_plan *plan, const mark_phase *marked,
                                  const candidate *chosen)
{
    const pack_summary *pack = &marked->packs[chosen->pack].pack.summary;
    uint64_t count = pack->page_count, *pages = calloc(bitmap_words(count), sizeof *pages);
    if (!pages)
        return FAIL_NO_MEMORY();
    bitmap_merge(pages, marked->packs[chosen->pack].pages, count);
    plan->packs[plan->pack_count++] = (emptied_pack){pack->reference.id, pages};
    plan->unused_bytes += chosen->unused_bytes;
    for (uint64_t entry = 0; (entry = bitmap_next(pages, entry, count)) < count; entry++)
        TRY(wanted_pages_add(&plan->pages, (page_location){chosen->pack, (uint32_t)entry},
                             (span_page){NO_SPAN, 0}));
    return FLASHSTORE_OK;
}

static flashstore_status add_packs(repack_plan *plan, const mark_phase *marked, candidate *chosen,
                                   size_t count, uint64_t most_bytes)
{
    size_t taken = 0;
    while (taken < count && (taken == 0 || plan->bytes + chosen[taken].used_bytes <= most_bytes))
        plan->bytes += chosen[taken++].used_bytes;
    plan->is_partial = taken < count;
    /* Pages that were saved together stay together, and are restored in few reads. */
    qsort(chosen, taken, sizeof *chosen, compare_positions);
    for (size_t i = 0; i < taken; i++)
        TRY(add_pack(plan, marked, &chosen[i]));
    qsort(plan->packs, plan->pack_count, sizeof *plan->packs, compare_object_ids);
    return FLASHSTORE_OK;
}

flashstore_status repack_plan_make(repack_plan *plan, const mark_phase *marked,
                                   const repack_rule *rule)
{
    allowance allowed = {0};
    candidate *candidates = find_allowance(&marked->list, rule->lineage, &allowed) == FLASHSTORE_OK
                                ? calloc(marked->pack_count + 1, sizeof *candidates)
                                : NULL;
    size_t count = candidates ? list_candidates(marked, rule, &allowed, candidates) : 0;
    free(allowed.sequences);
    if (!candidates)
        return FAIL_NO_MEMORY();
    qsort(candidates, count, sizeof *candidates, compare_density);
    count = rule->is_thorough ? choose(candidates, count)
                              : choose_lightly(candidates, count, allowed.bytes);
    plan->packs = calloc(count + 1, sizeof *plan->packs);
    flashstore_status status = plan->packs
                                   ? add_packs(plan, marked, candidates, count, rule->most_bytes)
                                   : FAIL_NO_MEMORY();
    free(candidates);
    return status;
}

bool repack_plan_empties(const repack_plan *plan, const pack_use *use)
{
    const pack_summary *pack = &use->pack.summary;
    if (use->page_count == 0)
        return true;
    const emptied_pack *emptied = plan->pack_count
                                      ? bsearch(&pack->reference.id, plan->packs, plan->pack_count,
                                                sizeof *plan->packs, compare_object_ids)
                                      : NULL;
    for (size_t i = 0; emptied && i < bitmap_words(pack->page_count); i++)
        if (use->pages[i] & ~emptied->pages[i])
            return false;
    return emptied;
}

void repack_plan_clear(repack_plan *plan)
{
    for (size_t i = 0; i < plan->pack_count; i++)
        free(plan->packs[i].pages);
    free(plan->packs);
    free(plan->pages.pages);
    *plan = (repack_plan){0};
}
