#include "format/catalog.h"

#include <stdlib.h>

#include "support/array.h"

enum {
    PACK_BYTES = REFERENCE_BYTES + 8,
    MIN_ENTRY_BYTES = 3 + 6 * 8 + COMMIT_ID_BYTES + REFERENCE_BYTES
};

int snapshot_info_compare(const flashstore_snapshot_info *a, const flashstore_snapshot_info *b)
{
    int order = strcmp(a->lineage, b->lineage);
    return order ? order : a->generation < b->generation ? -1 : a->generation > b->generation;
}

/* What the first `count` segments come to. */
static catalog_segment top_of(const catalog *list, size_t count)
{
    return count ? list->segments[count - 1] : (catalog_segment){0};
}

void catalog_truncate(catalog *list, size_t segment_count)
{
    catalog_segment top = top_of(list, segment_count);
    while (list->entry_count > top.entry_end)
        free((char *)list->entries[--list->entry_count].info.lineage);
    list->pack_count = top.pack_end;
    list->segment_count = segment_count;
}

void catalog_free(catalog *list)
{
    catalog_truncate(list, 0);
    free(list->packs);
    free(list->entries);
    *list = (catalog){0};
}

flashstore_status catalog_add_pack(catalog *list, const pack_summary *pack)
{
    TRY(ARRAY_RESERVE(list->packs, list->pack_capacity, list->pack_count + 1));
    list->packs[list->pack_count++] = *pack;
    return FLASHSTORE_OK;
}

flashstore_status catalog_add_entry(catalog *list, const catalog_entry *entry)
{
    TRY(ARRAY_RESERVE(list->entries, list->entry_capacity, list->entry_count + 1));
    char *lineage = strdup(entry->info.lineage);
    if (!lineage)
        return FAIL_NO_MEMORY();
    list->entries[list->entry_count] = *entry;
    list->entries[list->entry_count++].info.lineage = lineage;
    return FLASHSTORE_OK;
}

const catalog_entry *catalog_find(const catalog *list, const char *lineage, uint64_t generation)
{
    for (size_t i = list->entry_count; i-- > 0;) {
        const flashstore_snapshot_info *info = &list->entries[i].info;
        if ((generation == FLASHSTORE_LATEST || generation == info->generation) &&
            strcmp(lineage, info->lineage) == 0)
            return &list->entries[i];
    }
    return NULL;
}

const catalog_entry *catalog_find_commit(const catalog *list, const uint8_t *commit_id)
{
    for (size_t i = list->entry_count; i-- > 0;)
        if (memcmp(list->entries[i].commit_id, commit_id, COMMIT_ID_BYTES) == 0)
            return &list->entries[i];
    return NULL;
}

/* Counts each segment too, so that empty ones are taken in. */
static size_t weight_of(const catalog *list, size_t count)
{
    catalog_segment top = top_of(list, count);
    return top.pack_end + top.entry_end + count;
}

size_t catalog_segments_to_keep(const catalog *list)
{
    size_t kept = list->segment_count, total = list->pack_count + list->entry_count + kept + 1;
    while (kept > 0 &&
           (kept == MAX_CATALOG_CHAIN || weight_of(list, kept) - weight_of(list, kept - 1) <
                                             2 * (total - weight_of(list, kept))))
        kept--;
    return kept;
}

static void encode_entry(encoder *out, const catalog_entry *entry)
{
    encode_name(out, entry->info.lineage);
    encode_u64(out, entry->info.generation);
    encode_u64(out, entry->info.parent_generation);
    encode_u64(out, (uint64_t)entry->info.time_ns);
    encode_u64(out, entry->info.region_count);
    encode_u64(out, entry->info.logical_bytes);
    encode_u64(out, entry->info.added_bytes);
    encode_bytes(out, entry->commit_id, sizeof entry->commit_id);
    reference_encode(out, &entry->manifest);
}

void catalog_encode_segment(encoder *out, const catalog *list, size_t kept)
{
    catalog_segment parent = top_of(list, kept);
    reference_encode(out, &parent.reference);
    encode_u32(out, (uint32_t)(list->pack_count - parent.pack_end));
    for (size_t i = parent.pack_end; i < list->pack_count; i++) {
        reference_encode(out, &list->packs[i].reference);
        encode_u32(out, list->packs[i].key_count);
        encode_u32(out, list->packs[i].page_count);
    }
    encode_u32(out, (uint32_t)(list->entry_count - parent.entry_end));
    for (size_t i = parent.entry_end; i < list->entry_count; i++)
        encode_entry(out, &list->entries[i]);
}

void catalog_set_head(catalog *list, size_t kept, const object_reference *segment)
{
    list->segments[kept] = (catalog_segment){*segment, list->pack_count, list->entry_count};
    list->segment_count = kept + 1;
}

object_reference catalog_decode_parent(decoder *in)
{
    return reference_decode(in);
}

static flashstore_status apply_pack(decoder *in, catalog *list)
{
    pack_summary pack = {.reference = reference_decode(in)};
    pack.key_count = decode_u32(in);
    pack.page_count = decode_u32(in);
    decode_require(in, pack.key_count > 0 && pack.key_count <= MAX_PACK_KEYS &&
                           pack.page_count > 0 && pack.page_count <= MAX_PACK_PAGES &&
                           pack.reference.data_bytes <= MAX_PACK_DATA_BYTES &&
                           pack.page_count * sizeof(page_id) < pack.reference.tail_bytes);
    return catalog_add_pack(list, &pack);
}

static flashstore_status apply_entry(decoder *in, catalog *list)
{
    char lineage[FLASHSTORE_MAX_LINEAGE_NAME_BYTES + 1];
    catalog_entry entry = {.info.lineage = lineage};
    decode_name(in, lineage, sizeof lineage);
    entry.info.generation = decode_u64(in);
    entry.info.parent_generation = decode_u64(in);
    entry.info.time_ns = (int64_t)decode_u64(in);
    entry.info.region_count = decode_u64(in);
    entry.info.logical_bytes = decode_u64(in);
    entry.info.added_bytes = decode_u64(in);
    decode_bytes(in, entry.commit_id, sizeof entry.commit_id);
    entry.manifest = reference_decode(in);
    decode_require(in, entry.info.generation > 0 && !reference_is_null(&entry.manifest));
    return catalog_add_entry(list, &entry);
}

static flashstore_status apply_lists(decoder *in, catalog *list)
{
    decode_require(in, list->segment_count < MAX_CATALOG_CHAIN);
    for (uint32_t left = decode_count(in, PACK_BYTES); left > 0 && !in->failed; left--)
        TRY(apply_pack(in, list));
    for (uint32_t left = decode_count(in, MIN_ENTRY_BYTES); left > 0 && !in->failed; left--)
        TRY(apply_entry(in, list));
    return decode_finish(in);
}

flashstore_status catalog_apply(decoder *in, catalog *list, const object_reference *segment)
{
    flashstore_status status = apply_lists(in, list);
    if (status == FLASHSTORE_OK)
        catalog_set_head(list, list->segment_count, segment);
    else
        catalog_truncate(list, list->segment_count);
    return status;
}
