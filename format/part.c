#include "format/part.h"

#include <stdlib.h>

static void precondition_encode(encoder *out, const commit_precondition *each)
{
    encode_u64(out, each->sequence);
    encode_bytes(out, &each->version.collection, sizeof each->version.collection);
    encode_u64(out, each->version.pack_count);
    object_id_encode(out, &each->version.last_pack);
    encode_bytes(out, &each->repair, sizeof each->repair);
    reference_encode(out, &each->parent);
}

static void precondition_decode(decoder *in, commit_precondition *each)
{
    each->sequence = decode_u64(in);
    decode_bytes(in, &each->version.collection, sizeof each->version.collection);
    each->version.pack_count = decode_u64(in);
    each->version.last_pack = object_id_decode(in);
    decode_bytes(in, &each->repair, sizeof each->repair);
    each->parent = reference_decode(in);
}

void part_encode(encoder *out, const group_part *part)
{
    const snapshot_part *stored = &part->stored;
    encode_name(out, part->lineage);
    encode_u32(out, part->rank);
    encode_u32(out, part->rank_count | label_set_flag(&part->labels));
    encode_u64(out, part->last_generation);
    encode_u64(out, stored->parent_generation);
    precondition_encode(out, &stored->precondition);
    catalog_rank_encode(out, &stored->rank);
    encode_u32(out, (uint32_t)stored->pack_count);
    for (size_t i = 0; i < stored->pack_count; i++)
        pack_summary_encode(out, &stored->packs[i]);
    label_set_encode(out, &part->labels);
}

flashstore_status part_decode(decoder *in, group_part *part)
{
    snapshot_part *stored = &part->stored;
    decode_name(in, part->lineage, sizeof part->lineage);
    part->rank = decode_u32(in);
    uint32_t stored_rank_count = decode_u32(in);
    part->rank_count = stored_rank_count & ~HAS_LABELS;
    decode_require(in, part->rank < part->rank_count);
    part->last_generation = decode_u64(in);
    stored->parent_generation = decode_u64(in);
    precondition_decode(in, &stored->precondition);
    stored->rank = catalog_rank_decode(in);
    stored->pack_count = decode_count(in, PACK_SUMMARY_BYTES);
    if (!(stored->packs = calloc(stored->pack_count + 1, sizeof *stored->packs)))
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < stored->pack_count; i++)
        stored->packs[i] = pack_summary_decode(in);
    label_set_decode(in, stored_rank_count, &part->labels);
    return decode_finish(in);
}
