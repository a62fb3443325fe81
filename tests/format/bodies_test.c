/* The parsers, behind the authentication: what they are given here was never sealed. */
#include "format/manifest.h"
#include "format/part.h"
#include "format/record.h"
#include "format/segment.h"
#include "support/array.h"
#include "tests/harness/harness.h"

typedef flashstore_status parser(decoder *in);

static object_reference some_reference(uint64_t seed)
{
    object_reference reference;
    seeded_fill(&reference, sizeof reference, seed);
    reference.data_bytes = 48;
    reference.tail_bytes = 300;
    return reference;
}

/* A copy of exactly that size, so that a sanitizer sees any read past it. */
static flashstore_status parse_copy(parser *parse, const uint8_t *bytes, size_t size)
{
    uint8_t *copy = seeded_bytes(size, 0);
    memcpy(copy, bytes, size);
    flashstore_status status = parse(&(decoder){.next = copy, .left = size});
    free(copy);
    return status;
}

/* The body parses, but not if it is cut short or extended. No change to it causes a crash. */
static void exercise(parser *parse, encoder *body)
{
    size_t size = body->size;
    encode_u8(body, 0);
    assert_ok(encode_finish(body));
    for (size_t length = 0; length <= size + 1; length++)
        assert_int_equal(parse_copy(parse, body->bytes, length) == FLASHSTORE_OK, length == size);

    uint64_t seed = size, refusals = 0;
    for (size_t round = 0; round < 8 * size; round++) {
        uint8_t *changed = &body->bytes[round % size], before = *changed;
        *changed = round < size ? 0xff : (uint8_t)seeded_next(&seed);
        flashstore_status status = parse_copy(parse, body->bytes, size);
        assert_int_not_equal(status, FLASHSTORE_NO_MEMORY);
        refusals += status != FLASHSTORE_OK;
        *changed = before;
    }
    assert_true(refusals > 0);
    free(body->bytes);
}

static flashstore_status parse_manifest(decoder *in)
{
    snapshot_map map = {.page_bytes = MAX_PAGE_BYTES};
    manifest_decode_parent(in);
    flashstore_status status = manifest_apply(in, &map);
    snapshot_map_clear(&map);
    return status;
}

static void manifests_are_parsed_within_bounds(void **state)
{
    (void)state;
    snapshot_map map = {.page_bytes = MAX_PAGE_BYTES};
    const char *names[] = {"b", "a"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        region_map *region = NULL;
        flashstore_region_info info = {names[i], UINT64_C(3) * MAX_PAGE_BYTES,
                                       FLASHSTORE_REGION_HOST};
        assert_ok(snapshot_map_shape(&map, &info, &region));
        seeded_fill(&region->ids[i], sizeof(page_id), i);
    }
    snapshot_map_sort(&map);
    encoder body = {0};
    object_reference parent = some_reference(1);
    manifest_encode(&body, &map, &parent, &(short_ids){0});
    exercise(parse_manifest, &body);
    snapshot_map_clear(&map);
}

static void a_region_of_exabytes_is_refused_before_allocating(void **state)
{
    (void)state;
    encoder body = {0};
    reference_encode(&body, &(object_reference){0});
    encode_u32(&body, 1);
    encode_name(&body, "huge");
    encode_u8(&body, FLASHSTORE_REGION_HOST);
    encode_u64(&body, UINT64_MAX);
    encode_u32(&body, 0);
    assert_fails(parse_copy(parse_manifest, body.bytes, body.size), FLASHSTORE_DAMAGED,
                 "malformed");
    free(body.bytes);
}

static flashstore_status parse_segment(decoder *in)
{
    catalog list = {0};
    object_reference segment = some_reference(2);
    segment_decode_parent(in);
    flashstore_status status = segment_apply(in, &list, &segment);
    if (status != FLASHSTORE_OK)
        assert_int_equal(list.count.packs + list.count.entries + list.segment_count, 0);
    catalog_free(&list);
    return status;
}

static void add_commit(catalog *list, uint64_t generation)
{
    assert_ok(catalog_add_pack(list, &(pack_summary){some_reference(generation), 1, 2}, false));
    catalog_rank rank = {.manifest = some_reference(0)};
    assert_ok(catalog_add_snapshot(
        list, &(catalog_entry){.info = {.lineage = "model", .rank_count = 1}, .ranks = &rank}));
    list->state.sequence = generation;
    assert_ok(catalog_add_commit(list, &(catalog_commit){.sequence = generation}));
}

static void catalog_segments_are_parsed_within_bounds(void **state)
{
    (void)state;
    catalog list = {0};
    add_commit(&list, 1);
    add_commit(&list, 2);
    assert_ok(catalog_forget(&list, 1));
    encoder body = {0};
    segment_encode(&body, &list, 0);
    exercise(parse_segment, &body);
    catalog_free(&list);
}

static void generations_do_not_wrap_around(void **state)
{
    (void)state;
    catalog list = {0};
    catalog_rank rank = {.manifest = some_reference(0)};
    catalog_entry entry = {.info = {.lineage = "model", .generation = UINT64_MAX, .rank_count = 1},
                           .ranks = &rank};
    assert_ok(catalog_add_snapshot(&list, &entry));
    const uint64_t requested[] = {0, 7, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(requested); i++) {
        entry.info.generation = requested[i];
        assert_fails(catalog_add_snapshot(&list, &entry), FLASHSTORE_INVALID, "no generation left");
    }
    assert_int_equal(list.count.entries, 1);
    catalog_free(&list);
}

static void a_catalogs_chain_and_its_cost_grow_logarithmically(void **state)
{
    (void)state;
    enum {
        BITS = 13,
        COMMITS = 1 << BITS
    };
    catalog list = {0};
    size_t first_bytes = 0, all_bytes = 0;
    for (uint64_t generation = 1; generation <= COMMITS; generation++) {
        add_commit(&list, generation);
        encoder body = {0};
        object_reference segment = some_reference(generation);
        size_t kept = segments_to_keep(&list);
        segment_encode(&body, &list, kept);
        decoder in = {.next = body.bytes, .left = body.size};
        segment_decode_parent(&in);
        catalog_truncate(&list, kept);
        assert_ok(segment_apply(&in, &list, &segment));
        first_bytes = first_bytes ? first_bytes : body.size;
        all_bytes += body.size;
        free(body.bytes);
        assert_in_range(list.segment_count, 1, BITS + 1);
    }
    assert_in_range(all_bytes, COMMITS, first_bytes * COMMITS * BITS);
    catalog_free(&list);
}

static flashstore_status parse_table(decoder *in)
{
    secret_key keys[2];
    pack_entry entries[2];
    return pack_table_decode(in, &(pack_table){{some_reference(3), 2, 2}, keys, entries, NULL});
}

static void pack_tables_are_parsed_within_bounds(void **state)
{
    (void)state;
    secret_key keys[2] = {{{1}}, {{2}}};
    pack_entry entries[2] = {pack_entry_at(0, 17, 1), pack_entry_at(32, 16, 0)}, decoded[2];
    pack_table table = {{some_reference(3), 2, 2}, keys, entries, NULL};
    encoder body = {0};
    pack_table_encode(&body, &table);
    table.entries = decoded;
    assert_ok(pack_table_decode(&(decoder){.next = body.bytes, .left = body.size}, &table));
    assert_memory_equal(decoded, entries, sizeof entries);
    exercise(parse_table, &body);
}

static page_form parsed_forms[2];

static flashstore_status parse_encoded_table(decoder *in)
{
    secret_key keys[2];
    pack_entry entries[2];
    return pack_table_decode(in,
                             &(pack_table){{some_reference(3), 2, 2}, keys, entries, parsed_forms});
}

static void a_table_has_only_forms_that_shrink_a_page_and_end_its_chain(void **state)
{
    (void)state;
    const page_form forms[] = {{{{9}}, 18, ENCODING_DELTA32, MAX_DELTA_DEPTH},
                               {{{9}}, 18, ENCODING_DELTA32, MAX_DELTA_DEPTH + 1},
                               {{{9}}, 18, ENCODING_DELTA32, 0},
                               {{{9}}, 18, ENCODING_COUNT, 1},
                               {{{0}}, 17, ENCODING_FLOAT16, 0},
                               {{{0}}, MAX_PAGE_BYTES + 1, ENCODING_FLOAT16, 0},
                               {{{0}}, 0, ENCODING_PLAIN, 0}};
    secret_key keys[2] = {{{1}}, {{2}}};
    pack_entry entries[2] = {pack_entry_at(0, 17, 1), pack_entry_at(32, 16, 0)};
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        page_form given[2] = {forms[i]};
        encoder body = {0};
        pack_table_encode(&body, &(pack_table){{some_reference(3), 2, 2}, keys, entries, given});
        assert_int_equal(parse_encoded_table(&(decoder){.next = body.bytes, .left = body.size}),
                         i == 0 ? FLASHSTORE_OK : FLASHSTORE_DAMAGED);
        if (i == 0) {
            assert_true(parsed_forms->depth == MAX_DELTA_DEPTH && parsed_forms->base.bytes[0] == 9);
            exercise(parse_encoded_table, &body);
        } else {
            free(body.bytes);
        }
    }
}

static flashstore_status parse_record(decoder *in)
{
    return record_decode(in->next, in->left, &(keyring){0}, &(store_root){0});
}

static void records_are_parsed_within_bounds(void **state)
{
    (void)state;
    keyring keys;
    assert_ok(keyring_generate(&keys, DEFAULT_PAGE_BYTES));
    encoder body = {0};
    record_encode(&body, &keys, &(store_root){7, some_reference(4), {5}});
    exercise(parse_record, &body);
}

static void a_record_keeps_the_newest_owners_that_fit_beside_its_keys(void **state)
{
    (void)state;
    static keyring keys = {.format_version = FORMAT_VERSION, .page_bytes = DEFAULT_PAGE_BYTES},
                   decoded;
    const uint64_t owners = 5000, kept[][2] = {{992, 4096}, {993, 4092}, {2000, 64}};
    for (uint64_t id = 1; id <= owners; id++)
        keyring_add_former_authority(&keys, (const uint8_t *)&id);
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        keys.key_count = (uint16_t)kept[i][0];
        encoder body = {0};
        record_encode(&body, &keys, &(store_root){0});
        assert_ok(record_decode(body.bytes, body.size, &decoded, &(store_root){0}));
        for (uint64_t id = 1; id <= owners; id++)
            assert_int_equal(keyring_knows_authority(&decoded, (const uint8_t *)&id),
                             id > owners - kept[i][1]);
        free(body.bytes);
    }
}

static flashstore_status parse_part(decoder *in)
{
    group_part part = {0};
    flashstore_status status = part_decode(in, &part);
    free(part.stored.packs);
    return status;
}

static void parts_are_parsed_within_bounds(void **state)
{
    (void)state;
    group_part part = {"model", .rank_count = 2,
                       .stored = {.rank.manifest = some_reference(1),
                                  .packs = &(pack_summary){some_reference(2), 1, 2},
                                  .pack_count = 1},
                       .labels = {true, 2, .items = {{"step", "100"}, {"loss", "0.5"}}}};
    encoder body = {0};
    part_encode(&body, &part);
    exercise(parse_part, &body);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(manifests_are_parsed_within_bounds),
        cmocka_unit_test(a_region_of_exabytes_is_refused_before_allocating),
        cmocka_unit_test(catalog_segments_are_parsed_within_bounds),
        cmocka_unit_test(generations_do_not_wrap_around),
        cmocka_unit_test(a_catalogs_chain_and_its_cost_grow_logarithmically),
        cmocka_unit_test(pack_tables_are_parsed_within_bounds),
        cmocka_unit_test(a_table_has_only_forms_that_shrink_a_page_and_end_its_chain),
        cmocka_unit_test(parts_are_parsed_within_bounds),
        cmocka_unit_test(records_are_parsed_within_bounds),
        cmocka_unit_test(a_record_keeps_the_newest_owners_that_fit_beside_its_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
