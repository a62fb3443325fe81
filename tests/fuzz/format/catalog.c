/* The bodies of a chain of catalog segments, and then a commit on top of them. */
#include "format/segment.h"
#include "tests/fuzz/format/samples.h"

static bool apply(catalog *list, fuzz_bytes body)
{
    decoder in = decoder_of(body);
    catalog_counts before = list->count;
    object_reference segment = sample_reference((uint8_t)list->segment_count);
    segment_decode_parent(&in);
    if (segment_apply(&in, list, &segment) == FLASHSTORE_OK)
        return true;
    require(memcmp(&before, &list->count, sizeof before) == 0);
    return false;
}

static fuzz_bytes encode(const catalog *list, size_t kept)
{
    encoder out = {0};
    segment_encode(&out, list, kept);
    return encoded(&out);
}

/* Without the commits, of which a segment keeps only the last run. */
static fuzz_bytes contents_of(catalog list)
{
    list.count.commits = 0;
    return encode(&list, 0);
}

/* As a commit does it: what is read back says what was meant. */
static fuzz_bytes commit(catalog *list)
{
    require_ok(catalog_add_commit(list, &(catalog_commit){.sequence = ++list->state.sequence}));
    size_t kept = segments_to_keep(list);
    fuzz_bytes meant = contents_of(*list), body = encode(list, kept);
    catalog_truncate(list, kept);
    require(apply(list, body));
    require(fuzz_equal(contents_of(*list), meant.data, meant.size));
    require(catalog_commit_at(list, list->state.sequence));
    return body;
}

static void add_snapshot(catalog *list, const char *lineage, uint64_t generation)
{
    catalog_rank ranks[] = {{1, 2, sample_reference(3)}, {4, 5, sample_reference(6)}};
    flashstore_label labels[] = {{"step", "100"}, {"note", "\u00e9\u20ac\U0001f600"}};
    catalog_entry entry = {.info = {.lineage = lineage,
                                    .generation = generation,
                                    .rank_count = 2,
                                    .labels = labels,
                                    .label_count = generation % 3,
                                    .is_pinned = generation == 4},
                           .numbered_by = {1},
                           .ranks = ranks};
    uint64_t last = catalog_last_generation(list, lineage);
    if (catalog_add_snapshot(list, &entry) == FLASHSTORE_OK)
        require(entry.info.generation > last || entry.info.generation == generation);
}

static void use(catalog *list)
{
    listed_rank *ranks;
    size_t count;
    require_ok(catalog_list_ranks(list, &ranks, &count));
    for (size_t i = 0; i < count; i++) {
        const catalog_entry *entry = ranks[i].entry;
        require(catalog_find(list, entry->info.lineage, entry->info.generation));
        require(catalog_find_id(list, NULL, &entry->id));
        require(catalog_find_manifest(list, ranks[i].rank, &entry->ranks[ranks[i].rank].manifest));
    }
    if (count > 0)
        require_ok(catalog_forget(list, (size_t)(ranks[0].entry - list->entries)));
    free(ranks);
    add_snapshot(list, "model", 0);
    add_snapshot(list, "copied", 2);
    commit(list);
}

bool fuzz_one(fuzz_bytes input)
{
    catalog list = {0}, copy = {0};
    bool accepted = true;
    while (accepted && input.size > 0)
        accepted = apply(&list, fuzz_next_part(&input));
    require_ok(catalog_copy(&copy, &list));
    use(&copy);
    catalog_free(&copy);
    catalog_free(&list);
    return accepted;
}

void fuzz_make_seeds(void)
{
    catalog list = {0};
    for (uint8_t i = 1; i <= 3; i++) {
        require_ok(catalog_add_pack(&list, &(pack_summary){sample_reference(i), 1, 2}, i == 2));
        add_snapshot(&list, i == 2 ? "copied" : "model", i + 1U);
    }
    require_ok(catalog_add_pack(&list, &(pack_summary){sample_reference(4), 1, 2}, false));
    fuzz_bytes body = commit(&list);
    fuzz_seed_part(body.data, body.size);
    require_ok(catalog_forget(&list, 2));
    require_ok(catalog_remove(&list, (catalog_removal){.is_pack = true}));
    body = commit(&list);
    fuzz_seed(body.data, body.size);
    catalog_free(&list);
}
