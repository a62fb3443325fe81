#include "format/segment.h"

#include <stdlib.h>

#include "format/labels.h"
#include "support/array.h"

enum {
    REMOVAL_BYTES = 5,
    PACK_BYTES = PACK_SUMMARY_BYTES + 1,
    MIN_ENTRY_BYTES = 3 + 8 + AUTHORITY_ID_BYTES + 4,
    RANK_BYTES = 16 + REFERENCE_BYTES
};

/* Each segment counts as an item too, so that empty ones are absorbed. */
static size_t weight_of(catalog_counts counts, size_t segments)
{
    return counts.packs + counts.entries + counts.removals + segments;
}

static size_t weight_below(const catalog *list, size_t count)
{
    return weight_of(catalog_top(list, count).ends, count);
}

size_t segments_to_keep(const catalog *list)
{
    size_t kept = list->segment_count, total = weight_of(list->count, kept + 1);
    while (kept > 0 &&
           (kept == MAX_CATALOG_CHAIN || weight_below(list, kept) - weight_below(list, kept - 1) <
                                             2 * (total - weight_below(list, kept))))
        kept--;
    return kept;
}

static void encode_state(encoder *out, const catalog_state *state)
{
    encode_u64(out, state->sequence);
    encode_u64(out, (uint64_t)state->time_ns);
    encode_u64(out, state->fence);
    encode_u64(out, state->next_fence);
    encode_u64(out, (uint64_t)state->next_fence_time_ns);
    encode_bytes(out, &state->collection, sizeof state->collection);
    encode_bytes(out, &state->repair, sizeof state->repair);
    encode_bytes(out, state->kv_salt, sizeof state->kv_salt);
}

static void encode_entry(encoder *out, const catalog_entry *entry)
{
    encode_name(out, entry->info.lineage);
    encode_u64(out, entry->info.generation);
    encode_bytes(out, entry->numbered_by, sizeof entry->numbered_by);
    if (entry->info.rank_count == 0) {
        encode_u32(out, 0);
        return;
    }
    label_set labels;
    label_set_take(&labels, &entry->info);
    encode_u32(out, entry->info.rank_count | label_set_flag(&labels));
    encode_u64(out, entry->info.parent_generation);
    encode_u64(out, (uint64_t)entry->info.time_ns);
    encode_u64(out, entry->info.added_bytes);
    encode_bytes(out, &entry->id, sizeof entry->id);
    for (uint32_t i = 0; i < entry->info.rank_count; i++)
        catalog_rank_encode(out, &entry->ranks[i]);
    label_set_encode(out, &labels);
}

/* Each encodes one item, or returns false to leave it out. `parent` is what the segments below
 * list.
 */
typedef bool item_encoder(encoder *out, const catalog *list, size_t item, catalog_counts parent);

static bool encode_commit(encoder *out, const catalog *list, size_t item, catalog_counts parent)
{
    (void)parent;
    /* A commit's sequence is implied by its position, so only an unbroken run up to this commit is
     * stored. */
    size_t later = list->count.commits - 1 - item;
    if (later >= REMEMBERED_COMMITS || list->commits[item].sequence + later != list->state.sequence)
        return false;
    encode_bytes(out, &list->commits[item].id, sizeof(random_id));
    return true;
}

static bool encode_removal(encoder *out, const catalog *list, size_t item, catalog_counts parent)
{
    catalog_removal removal = list->removals[item];
    if (removal.position >= (removal.is_pack ? parent.packs : parent.entries))
        return false;
    encode_u8(out, removal.is_pack);
    encode_u32(out, removal.position);
    return true;
}

static bool encode_pack(encoder *out, const catalog *list, size_t item, catalog_counts parent)
{
    (void)parent;
    if (list->packs[item].is_removed)
        return false;
    pack_summary_encode(out, &list->packs[item].summary);
    encode_u8(out, list->packs[item].is_early);
    return true;
}

static bool encode_kept_entry(encoder *out, const catalog *list, size_t item, catalog_counts parent)
{
    (void)parent;
    if (list->entries[item].is_removed)
        return false;
    encode_entry(out, &list->entries[item]);
    return true;
}

void segment_encode(encoder *out, const catalog *list, size_t kept)
{
    catalog_segment parent = catalog_top(list, kept);
    reference_encode(out, &parent.reference);
    encode_state(out, &list->state);
    const struct {
        item_encoder *encode;
        size_t from, end;
    } lists[] = {{encode_commit, parent.ends.commits, list->count.commits},
                 {encode_removal, parent.ends.removals, list->count.removals},
                 {encode_pack, parent.ends.packs, list->count.packs},
                 {encode_kept_entry, parent.ends.entries, list->count.entries}};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        size_t count_position = out->size;
        uint32_t count = 0;
        encode_u32(out, 0);
        for (size_t item = lists[i].from; item < lists[i].end; item++)
            count += lists[i].encode(out, list, item, parent.ends);
        encode_u32_at(out, count_position, count);
    }
}

object_reference segment_decode_parent(decoder *in)
{
    return reference_decode(in);
}

catalog_state segment_decode_state(decoder *in)
{
    catalog_state state = {.sequence = decode_u64(in)};
    state.time_ns = (int64_t)decode_u64(in);
    state.fence = decode_u64(in);
    state.next_fence = decode_u64(in);
    state.next_fence_time_ns = (int64_t)decode_u64(in);
    decode_bytes(in, &state.collection, sizeof state.collection);
    decode_bytes(in, &state.repair, sizeof state.repair);
    decode_bytes(in, state.kv_salt, sizeof state.kv_salt);
    return state;
}

static flashstore_status apply_commit(decoder *in, catalog *list, uint32_t later)
{
    catalog_commit commit = {.sequence = list->state.sequence - later};
    decode_bytes(in, &commit.id, sizeof commit.id);
    return catalog_add_commit(list, &commit);
}

static flashstore_status apply_removal(decoder *in, catalog *list)
{
    uint8_t kind = decode_u8(in);
    uint32_t at = decode_u32(in);
    bool is_there = kind ? at < list->count.packs && !list->packs[at].is_removed
                         : at < list->count.entries && !list->entries[at].is_removed;
    return decode_require(in, kind <= 1 && is_there)
               ? catalog_remove(list, (catalog_removal){at, kind})
               : FLASHSTORE_OK;
}

static flashstore_status apply_pack(decoder *in, catalog *list)
{
    pack_summary pack = pack_summary_decode(in);
    uint8_t is_early = decode_u8(in);
    decode_require(in, is_early <= 1);
    return catalog_add_pack(list, &pack, is_early);
}

static void decode_snapshot(decoder *in, catalog_entry *entry, catalog_rank *ranks)
{
    entry->info.parent_generation = decode_u64(in);
    entry->info.time_ns = (int64_t)decode_u64(in);
    entry->info.added_bytes = decode_u64(in);
    decode_bytes(in, &entry->id, sizeof entry->id);
    for (uint32_t i = 0; i < entry->info.rank_count; i++)
        ranks[i] = catalog_rank_decode(in);
}

static flashstore_status apply_entry(decoder *in, catalog *list)
{
    char lineage[FLASHSTORE_MAX_LINEAGE_NAME_BYTES + 1];
    catalog_entry entry = {.info.lineage = lineage};
    decode_name(in, lineage, sizeof lineage);
    entry.info.generation = decode_u64(in);
    decode_bytes(in, entry.numbered_by, sizeof entry.numbered_by);
    uint32_t stored_rank_count = decode_u32(in);
    entry.info.rank_count = stored_rank_count & ~HAS_LABELS;
    if (!decode_require(in, entry.info.generation > 0 && stored_rank_count != HAS_LABELS &&
                                entry.info.rank_count <=
                                    min_u64(FLASHSTORE_MAX_RANKS, in->left / RANK_BYTES)))
        return FLASHSTORE_OK;
    catalog_rank *ranks = calloc((size_t)entry.info.rank_count + 1, sizeof *ranks);
    if (!ranks)
        return FAIL_NO_MEMORY();
    if (entry.info.rank_count > 0)
        decode_snapshot(in, &entry, ranks);
    entry.ranks = ranks;
    label_set labels;
    label_set_decode(in, stored_rank_count, &labels);
    label_set_lend(&labels, &entry.info);
    flashstore_status status = catalog_add_entry(list, &entry);
    free(ranks);
    return status;
}

static flashstore_status apply_lists(decoder *in, catalog *list)
{
    decode_require(in, list->segment_count < MAX_CATALOG_CHAIN);
    list->state = segment_decode_state(in);
    uint32_t commit_count = decode_count(in, sizeof(random_id));
    decode_require(in, commit_count <= REMEMBERED_COMMITS);
    for (uint32_t left = commit_count; left > 0 && !in->failed; left--)
        TRY(apply_commit(in, list, left - 1));
    for (uint32_t left = decode_count(in, REMOVAL_BYTES); left > 0 && !in->failed; left--)
        TRY(apply_removal(in, list));
    for (uint32_t left = decode_count(in, PACK_BYTES); left > 0 && !in->failed; left--)
        TRY(apply_pack(in, list));
    for (uint32_t left = decode_count(in, MIN_ENTRY_BYTES); left > 0 && !in->failed; left--)
        TRY(apply_entry(in, list));
    return decode_finish(in);
}

flashstore_status segment_apply(decoder *in, catalog *list, const object_reference *segment)
{
    flashstore_status status = apply_lists(in, list);
    if (status == FLASHSTORE_OK)
        list->segments[list->segment_count++] =
            (catalog_segment){*segment, list->state, list->count};
    else
        catalog_truncate(list, list->segment_count);
    return status;
}
