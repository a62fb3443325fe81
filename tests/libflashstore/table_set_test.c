#include "libflashstore/packs/table_set.h"

#include "tests/harness/harness.h"

enum {
    PACKS = 12,
    PAGES = 20,
    IDS = 400
};

/* Each pack is a run of the ids, and runs overlap. */
static void fill(table_set *set, const page_id *ids, const uint8_t *draws)
{
    assert_ok(table_set_reserve(set, PACKS, (size_t)PACKS * PAGES));
    for (uint32_t pack = 0; pack < PACKS; pack++) {
        pack_table *table;
        assert_ok(
            table_set_new_table(set, &(pack_summary){.key_count = 1, .page_count = PAGES}, &table));
        for (uint32_t entry = 0; entry < PAGES; entry++)
            table->entries[entry].id = ids[draws[pack] + entry];
        table_set_put(set, pack, table);
    }
}

static size_t count_found(const table_set *set, const page_id *ids)
{
    size_t count = 0;
    page_location last = NOWHERE, expected = NOWHERE;
    for (const page_id *id = ids; id < ids + IDS; id++) {
        page_location at;
        bool is_there = table_set_find(set, id, &at);
        expected = is_there ? at : expected;
        require(table_set_find_next(set, id, &last) == is_there);
        require(page_location_compare(last, expected) == 0);
        count += is_there;
    }
    return count;
}

static void a_lookup_in_order_finds_what_a_plain_one_does(void **state)
{
    (void)state;
    for (uint32_t seed = 1; seed <= 200; seed++) {
        page_id *ids = (page_id *)seeded_bytes(IDS * sizeof *ids, seed);
        table_set set = {0};
        fill(&set, ids, ids->bytes);
        assert_in_range(count_found(&set, ids), PAGES, PACKS * PAGES);
        for (uint32_t pack = seed % 3; pack < PACKS; pack += 3)
            table_set_retire(&set, pack);
        table_set_finish_retiring(&set);
        assert_in_range(count_found(&set, ids), PAGES, PACKS * PAGES);
        table_set_clear(&set);
        free(ids);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lookup_in_order_finds_what_a_plain_one_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
