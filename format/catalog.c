#include "format/catalog.h"

#include <stdlib.h>

#include "support/array.h"

void catalog_rank_encode(encoder *out, const catalog_rank *rank)
{
    encode_u64(out, rank->region_count);
    encode_u64(out, rank->logical_bytes);
    reference_encode(out, &rank->manifest);
}

catalog_rank catalog_rank_decode(decoder *in)
{
    catalog_rank rank = {.region_count = decode_u64(in)};
    rank.logical_bytes = decode_u64(in);
    rank.manifest = reference_decode(in);
    decode_require(in, !reference_is_null(&rank.manifest));
    return rank;
}

int snapshot_info_compare(const flashstore_snapshot_info *a, const flashstore_snapshot_info *b)
{
    int order = strcmp(a->lineage, b->lineage);
    return order ? order : a->generation < b->generation ? -1 : a->generation > b->generation;
}

static const char *append_text(char **end, const char *text)
{
    const char *copy = *end;
    *end = stpcpy(*end, text) + 1;
    return copy;
}

void *snapshot_info_detach(flashstore_snapshot_info *info, size_t lead_bytes)
{
    size_t text_bytes = strlen(info->lineage) + 1;
    for (size_t i = 0; i < info->label_count; i++)
        text_bytes += strlen(info->labels[i].name) + strlen(info->labels[i].value) + 2;
    char *memory = malloc(lead_bytes + info->label_count * sizeof *info->labels + text_bytes);
    if (!memory)
        return NULL;
    flashstore_label *labels = (void *)(memory + lead_bytes);
    char *end = (char *)(labels + info->label_count);
    info->lineage = append_text(&end, info->lineage);
    for (size_t i = 0; i < info->label_count; i++) {
        labels[i].name = append_text(&end, info->labels[i].name);
        labels[i].value = append_text(&end, info->labels[i].value);
    }
    info->labels = labels;
    return memory;
}

catalog_segment catalog_top(const catalog *list, size_t count)
{
    return count ? list->segments[count - 1] : (catalog_segment){0};
}

static bool *flag_of(const catalog *list, catalog_removal removal)
{
    return removal.is_pack ? &list->packs[removal.position].is_removed
                           : &list->entries[removal.position].is_removed;
}

void catalog_truncate(catalog *list, size_t segment_count)
{
    catalog_segment top = catalog_top(list, segment_count);
    for (size_t i = top.ends.removals; i < list->count.removals; i++)
        *flag_of(list, list->removals[i]) = false;
    for (size_t i = top.ends.entries; i < list->count.entries; i++)
        free((void *)list->entries[i].ranks);
    list->count = top.ends;
    list->state = top.state;
    list->segment_count = segment_count;
}

void catalog_free(catalog *list)
{
    catalog_truncate(list, 0);
    free(list->packs);
    free(list->entries);
    free(list->removals);
    free(list->commits);
    *list = (catalog){0};
}

flashstore_status catalog_add_pack(catalog *list, const pack_summary *pack, bool is_early)
{
    TRY(ARRAY_RESERVE(list->packs, list->capacity.packs, list->count.packs + 1));
    list->packs[list->count.packs++] = (catalog_pack){.summary = *pack, .is_early = is_early};
    return FLASHSTORE_OK;
}

flashstore_status catalog_add_entry(catalog *list, const catalog_entry *entry)
{
    catalog_entry added = {.info = entry->info, .id = entry->id};
    memcpy(added.numbered_by, entry->numbered_by, AUTHORITY_ID_BYTES);
    size_t rank_count = entry->info.rank_count;
    const catalog_rank *given = entry->ranks;
    TRY(ARRAY_RESERVE(list->entries, list->capacity.entries, list->count.entries + 1));
    catalog_rank *ranks = snapshot_info_detach(&added.info, rank_count * sizeof *ranks);
    if (!ranks)
        return FAIL_NO_MEMORY();
    added.ranks = ranks;
    added.info.region_count = added.info.logical_bytes = 0;
    for (size_t i = 0; i < rank_count; i++) {
        ranks[i] = given[i];
        added.info.region_count += ranks[i].region_count;
        added.info.logical_bytes += ranks[i].logical_bytes;
    }
    list->entries[list->count.entries++] = added;
    return FLASHSTORE_OK;
}

flashstore_status catalog_add_commit(catalog *list, const catalog_commit *commit)
{
    TRY(ARRAY_RESERVE(list->commits, list->capacity.commits, list->count.commits + 1));
    list->commits[list->count.commits++] = *commit;
    return FLASHSTORE_OK;
}

flashstore_status catalog_remove(catalog *list, catalog_removal removal)
{
    TRY(ARRAY_RESERVE(list->removals, list->capacity.removals, list->count.removals + 1));
    list->removals[list->count.removals++] = removal;
    *flag_of(list, removal) = true;
    return FLASHSTORE_OK;
}

static flashstore_status copy_lists(catalog *copy, const catalog *list)
{
    for (size_t i = copy->count.packs; i < list->count.packs; i++)
        TRY(catalog_add_pack(copy, &list->packs[i].summary, list->packs[i].is_early));
    for (size_t i = copy->count.entries; i < list->count.entries; i++)
        TRY(catalog_add_entry(copy, &list->entries[i]));
    for (size_t i = copy->count.removals; i < list->count.removals; i++)
        TRY(catalog_remove(copy, list->removals[i]));
    for (size_t i = copy->count.commits; i < list->count.commits; i++)
        TRY(catalog_add_commit(copy, &list->commits[i]));
    return FLASHSTORE_OK;
}

flashstore_status catalog_copy(catalog *copy, const catalog *list)
{
    size_t shared = 0, most = min_u64(copy->segment_count, list->segment_count);
    while (shared < most &&
           reference_equal(&copy->segments[shared].reference, &list->segments[shared].reference))
        shared++;
    catalog_truncate(copy, shared);
    TRY(copy_lists(copy, list));
    memcpy(copy->segments, list->segments, list->segment_count * sizeof *list->segments);
    copy->segment_count = list->segment_count;
    copy->state = list->state;
    return FLASHSTORE_OK;
}

/* A lineage's entries are in the order of their generations. The last may not be a snapshot. */
static const catalog_entry *last_entry(const catalog *list, const char *lineage)
{
    for (size_t i = list->count.entries; i-- > 0;)
        if (!list->entries[i].is_removed && strcmp(lineage, list->entries[i].info.lineage) == 0)
            return &list->entries[i];
    return NULL;
}

uint64_t catalog_last_generation(const catalog *list, const char *lineage)
{
    const catalog_entry *last = last_entry(list, lineage);
    return last ? last->info.generation : 0;
}

flashstore_status catalog_put_in_order(catalog *list, const catalog_entry *entry)
{
    size_t count = list->count.entries;
    TRY(catalog_add_entry(list, entry));
    for (size_t i = 0; i < count; i++) {
        catalog_entry other = list->entries[i];
        if (other.is_removed || other.info.generation < entry->info.generation ||
            strcmp(other.info.lineage, entry->info.lineage) != 0)
            continue;
        TRY(catalog_remove(list, (catalog_removal){.position = (uint32_t)i}));
        if (other.info.generation > entry->info.generation)
            TRY(catalog_add_entry(list, &other));
    }
    return FLASHSTORE_OK;
}

flashstore_status catalog_add_snapshot(catalog *list, catalog_entry *entry)
{
    static const uint8_t nobody[AUTHORITY_ID_BYTES];
    flashstore_snapshot_info *info = &entry->info;
    const catalog_entry *last = last_entry(list, info->lineage);
    uint64_t used = last ? last->info.generation : 0;
    bool is_late = info->generation > 0 && info->generation <= used;
    bool is_alike = !last || memcmp(last->numbered_by, entry->numbered_by, sizeof nobody) == 0;
    if (is_late && is_alike && memcmp(entry->numbered_by, nobody, sizeof nobody) != 0 &&
        !catalog_find(list, info->lineage, info->generation))
        return catalog_put_in_order(list, entry);
    if (used == UINT64_MAX)
        return FAIL(FLASHSTORE_INVALID, "the lineage has no generation left: use another name");

    if (is_late || !is_alike)
        memset(entry->numbered_by, 0, sizeof nobody);
    info->generation = max_u64(info->generation, used + 1);
    if (last && !entry_is_snapshot(last))
        TRY(catalog_remove(list, (catalog_removal){.position = (uint32_t)(last - list->entries)}));
    return catalog_add_entry(list, entry);
}

flashstore_status catalog_forget(catalog *list, size_t position)
{
    catalog_entry spent = list->entries[position];
    bool is_last = catalog_last_generation(list, spent.info.lineage) == spent.info.generation;
    TRY(catalog_remove(list, (catalog_removal){.position = (uint32_t)position}));
    spent.info.rank_count = 0;
    return is_last ? catalog_add_entry(list, &spent) : FLASHSTORE_OK;
}

const catalog_entry *catalog_find(const catalog *list, const char *lineage, uint64_t generation)
{
    for (size_t i = list->count.entries; i-- > 0;) {
        const catalog_entry *entry = &list->entries[i];
        if ((generation == FLASHSTORE_LATEST || generation == entry->info.generation) &&
            entry_is_snapshot(entry) && strcmp(lineage, entry->info.lineage) == 0)
            return entry;
    }
    return NULL;
}

const catalog_entry *catalog_find_id(const catalog *list, const char *lineage, const random_id *id)
{
    for (size_t i = list->count.entries; i-- > 0;) {
        const catalog_entry *entry = &list->entries[i];
        if (entry_is_snapshot(entry) && random_id_equal(&entry->id, id) &&
            (!lineage || strcmp(lineage, entry->info.lineage) == 0))
            return entry;
    }
    return NULL;
}

const catalog_entry *catalog_find_manifest(const catalog *list, uint32_t rank,
                                           const object_reference *manifest)
{
    for (size_t i = list->count.entries; i-- > 0;) {
        const catalog_entry *entry = &list->entries[i];
        if (!entry->is_removed && rank < entry->info.rank_count &&
            reference_equal(&entry->ranks[rank].manifest, manifest))
            return entry;
    }
    return NULL;
}

bool catalog_refers_to(const catalog *list, object_kind kind, const object_id *id)
{
    for (size_t i = 0; kind == OBJECT_CATALOG && i < list->segment_count; i++)
        if (object_id_equal(&list->segments[i].reference.id, id))
            return true;
    for (size_t i = 0; kind == OBJECT_PACK && i < list->count.packs; i++)
        if (!list->packs[i].is_removed && object_id_equal(&list->packs[i].summary.reference.id, id))
            return true;
    for (size_t i = 0; kind == OBJECT_MANIFEST && i < list->count.entries; i++) {
        const catalog_entry *entry = &list->entries[i];
        for (uint32_t rank = 0; !entry->is_removed && rank < entry->info.rank_count; rank++)
            if (object_id_equal(&entry->ranks[rank].manifest.id, id))
                return true;
    }
    return false;
}

static int compare_ranks(const void *a, const void *b)
{
    const listed_rank *x = a, *y = b;
    if (x->rank != y->rank && strcmp(x->entry->info.lineage, y->entry->info.lineage) == 0)
        return x->rank < y->rank ? -1 : 1;
    return snapshot_info_compare(&x->entry->info, &y->entry->info);
}

flashstore_status catalog_list_ranks(const catalog *list, listed_rank **ranks, size_t *count)
{
    size_t most = 1;
    for (size_t i = 0; i < list->count.entries; i++)
        most += list->entries[i].info.rank_count;
    if (!(*ranks = calloc(most, sizeof **ranks)))
        return FAIL_NO_MEMORY();
    *count = 0;
    for (size_t i = 0; i < list->count.entries; i++) {
        const catalog_entry *entry = &list->entries[i];
        for (uint32_t rank = 0; !entry->is_removed && rank < entry->info.rank_count; rank++)
            (*ranks)[(*count)++] = (listed_rank){entry, rank};
    }
    qsort(*ranks, *count, sizeof **ranks, compare_ranks);
    return FLASHSTORE_OK;
}

const random_id *catalog_commit_at(const catalog *list, uint64_t sequence)
{
    for (size_t i = list->count.commits; i-- > 0;)
        if (list->commits[i].sequence == sequence)
            return &list->commits[i].id;
    return NULL;
}

catalog_version catalog_version_of(const catalog *list)
{
    catalog_version version = {.collection = list->state.collection,
                               .pack_count = list->count.packs};
    if (version.pack_count > 0)
        version.last_pack = list->packs[version.pack_count - 1].summary.reference.id;
    return version;
}

bool catalog_extends(const catalog *list, const catalog_version *version)
{
    return random_id_equal(&list->state.collection, &version->collection) &&
           list->count.packs >= version->pack_count &&
           (version->pack_count == 0 ||
            memcmp(&list->packs[version->pack_count - 1].summary.reference.id, &version->last_pack,
                   sizeof version->last_pack) == 0);
}

size_t listed_ranks_run(const listed_rank *ranks, size_t count)
{
    size_t run = 1;
    while (run < count && ranks[run].rank == ranks->rank &&
           strcmp(ranks[run].entry->info.lineage, ranks->entry->info.lineage) == 0)
        run++;
    return run;
}
