/* Which packs gc rewrites. */
#ifndef LIBFLASHSTORE_UPKEEP_REPACK_PLAN_H
#define LIBFLASHSTORE_UPKEEP_REPACK_PLAN_H

#include "libflashstore/pipeline/repacker.h"
#include "libflashstore/upkeep/census.h"

typedef struct emptied_pack {
    object_id id;
    uint64_t *pages; /* a bitmap of those that are moved */
} emptied_pack;

/* Zeroed, it is empty. */
typedef struct repack_plan {
    page_locations pages; /* in the census's index */
    uint64_t bytes;
    emptied_pack *packs; /* in order of id */
    size_t pack_count;
    uint64_t unused_bytes; /* that those hold */
    bool is_partial;       /* more packs are worth rewriting */
} repack_plan;

/* A copy's packs may be for a snapshot that is yet to come, so they stay until the fence passes. */
static inline bool pack_is_awaited(const catalog_pack *pack, uint64_t fence)
{
    return pack->is_early && pack->summary.reference.id.sequence >= fence;
}

/* Fills an empty plan: the sparsest packs first, and no more than `most_bytes` of pages unless one
 * pack has more. It leaves out the packs in `spared`. */
MUST_CHECK flashstore_status repack_plan_make(repack_plan *plan, const census *use, uint64_t fence,
                                              uint64_t most_bytes, const id_set *spared);

/* Whether it moves every page of that pack that is used. */
bool repack_plan_empties(const repack_plan *plan, const pack_summary *pack, const pack_use *use);

/* Leaves it empty. */
void repack_plan_clear(repack_plan *plan);

#endif
