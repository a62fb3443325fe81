/* What a tier keeps when it is full. */
#include "tests/libflashstore/kv/tier_tools.h"

#define CAPACITY (1024 * KIB)

static engine *small_tier_under(fixture *test, uint32_t slots)
{
    engine *one = tiered_engine(test, slots);
    one->options.tier_bytes = CAPACITY;
    return engine_open(one);
}

static engine *small_tier(fixture *test)
{
    return small_tier_under(test, 16);
}

/* A chain of 8 pages then waits for its flush, and makes one pack that is too large to be merged.
 * After a restart, a merged pack's pages would count as newer than they are. */
static engine *small_tier_of_whole_chains(fixture *test)
{
    return small_tier_under(test, 64);
}

static void assert_prefix_alone(const char *found)
{
    found += strspn(found, "pt");
    assert_int_equal(strspn(found, "-"), strlen(found));
}

static void no_tail_outlives_its_prefix_even_across_restarts(void **state)
{
    engine *one = small_tier(*state), *watcher = tiered_engine(*state, 16);
    watcher->options.tier_is_read_only = true;
    store_chain(one, 1, 64);
    size_t partial = 0;
    for (uint64_t first = 1000; first < 1400; first += 8) {
        if (first % 80 == 0)
            engine_open(one);
        store_chain(one, first, 8);
        const char *found = places(engine_open(watcher), chain(watcher, 1, 64));
        assert_prefix_alone(found);
        partial += found[0] != found[63];
    }
    assert_in_range(partial, 2, 49);
    assert_all(places(watcher, chain(watcher, 1, 64)), '-');
    engine_destroy(watcher);
    engine_destroy(one);
}

/* One page of each pack stays in use, so no pack dies by itself. */
static void pages_in_use_outlive_their_packs(void **state)
{
    engine *one = small_tier(*state);
    for (uint64_t round = 0; round < 80; round++) {
        store_chain(one, 8 * round, 8);
        for (uint64_t earlier = 0; earlier <= round; earlier++)
            assert_string_not_equal(places(one, chain(one, 8 * earlier, 1)), "-");
        assert_in_range(list_tier(*state).bytes, 1, CAPACITY);
    }
    assert_in_range(stats_of(one).tier_written_bytes, 1, SMALL_PAGE * 80 * 8 * 3 / 2);
    engine_open(one);
    for (uint64_t round = 0; round < 80; round++)
        assert_string_equal(get(one, chain(one, 8 * round, 1)), "D");
    engine_destroy(one);
}

static void use_is_remembered_across_a_restart(void **state)
{
    engine *one = small_tier_of_whole_chains(*state);
    for (uint64_t first = 0; first < 160; first += 8)
        store_chain(one, first, 8);
    assert_string_equal(places(one, chain(one, 0, 4)), "tttt");
    store_chain(one, 500, 8);
    engine_open(one);
    for (uint64_t first = 1000; first < 1120; first += 8)
        store_chain(one, first, 8);
    assert_string_equal(places(one, chain(one, 0, 4)), "tttt");
    assert_all(places(one, chain(one, 8, 8)), '-');
    engine_destroy(one);
}

static void pinned_pages_stay(void **state)
{
    engine *one = small_tier(*state);
    store_chain(one, 0, 64);
    size_t hits;
    flashstore_kv_pins *pins;
    assert_ok(flashstore_kv_lookup(engine_open(one)->cache, chain(one, 0, 64), FLASHSTORE_KV_PREFIX,
                                   &hits, &pins));
    for (uint64_t first = 1000; first < 1400; first += 8)
        store_chain(one, first, 8);
    assert_all(get(one, chain(one, 0, 64)), 'D');
    flashstore_kv_release(pins);
    for (uint64_t first = 2000; first < 2400; first += 8)
        store_chain(one, first, 8);
    assert_all(places(one, chain(one, 0, 64)), '-');
    engine_destroy(one);
}

static void a_conversation_longer_than_the_tier_is_refused_its_tail(void **state)
{
    engine *one = small_tier(*state);
    flashstore_kv_batch part = *chain(one, 0, 256);
    flashstore_status status = FLASHSTORE_OK;
    part.page_count = 8;
    for (int parts = 0; parts < 32 && status == FLASHSTORE_OK; parts++, part.pages += 8) {
        for (uint32_t i = 0; i < 8; i++)
            part.pages[i].block = i;
        assert_all(put(one, &part), 'D');
        status = flashstore_kv_flush(one->cache, TIMEOUT_MS);
    }
    assert_fails(status, FLASHSTORE_NO_SPACE, "their prefixes");
    assert_all(places(one, chain(one, 0, 192)), 't');
    engine_destroy(one);
}

static void thousands_of_flushes_leave_few_files(void **state)
{
    engine *one = engine_open(tiered_engine(*state, 16));
    for (uint64_t first = 0; first < 1000; first++)
        store_chain(one, first, 1);
    assert_in_range(list_tier(*state).count, 1, 48);
    assert_in_range(stats_of(one).tier_written_bytes, 1, SMALL_PAGE * 4 * 1000);
    assert_all(places(engine_open(one), chain(one, 0, 1000)), 't');
    assert_all(get(one, chain(one, 480, 64)), 'D');
    engine_destroy(one);
}

static void packs_under_a_lost_key_are_evicted(void **state)
{
    fixture *test = *state;
    engine *dead = small_engine(16);
    dead->options.tier_storage = &test->storage;
    dead->options.tier_bytes = CAPACITY;
    engine_open(dead);
    for (uint64_t first = 0; first < 240; first += 8)
        store_chain(dead, first, 8);
    shell(test, "cp -r store/kv left");
    engine_destroy(dead);
    engine *one = small_tier(test);
    shell(test, "cp left/* store/kv/");
    flush(one);
    for (uint64_t first = 0; first < 160; first += 8) {
        store_chain(one, first, 8);
        assert_in_range(list_tier(test).bytes, CAPACITY / 2, CAPACITY);
    }
    assert_int_equal(stats_of(one).tier_pages, 160);
    engine_destroy(one);
}

static void a_smaller_capacity_is_enforced_on_opening(void **state)
{
    engine *one = small_tier_of_whole_chains(*state);
    for (uint64_t first = 0; first < 200; first += 8)
        store_chain(one, first, 8);
    one->options.tier_bytes = CAPACITY / 4;
    flush(engine_open(one));
    assert_in_range(list_tier(*state).bytes, CAPACITY / 8, CAPACITY / 4);
    assert_all(get(one, chain(one, 184, 16)), 'D');
    engine_destroy(one);
}

static void two_writers_keep_one_capacity(void **state)
{
    engine *writers[] = {small_tier(*state), small_tier(*state)};
    for (uint64_t first = 0; first < 800; first += 8) {
        store_chain(writers[first / 8 % 2], first, 8);
        assert_in_range(list_tier(*state).bytes, 1, CAPACITY);
    }
    flush(writers[0]);
    assert_all(get(writers[0], chain(writers[0], 736, 64)), 'D');
    engine_destroy(writers[0]);
    engine_destroy(writers[1]);
}

static void a_full_disk_makes_it_evict(void **state)
{
    fixture *test = *state;
    engine *one = small_tier(test);
    for (uint64_t first = 0; first < 120; first += 8)
        store_chain(one, first, 8);
    uint64_t full_bytes = list_tier(test).bytes;
    test->failure = FLASHSTORE_NO_SPACE;
    test->requests_left = 0;
    assert_all(put(one, chain(one, 500, 2)), 'D');
    assert_fails(flashstore_kv_flush(one->cache, -1), FLASHSTORE_NO_SPACE, "planted");
    test->requests_left = LONG_MAX;
    for (uint64_t first = 1000; first < 1080; first += 8) {
        store_chain(one, first, 8);
        assert_in_range(list_tier(test).bytes, 1, full_bytes);
    }
    engine_destroy(one);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(no_tail_outlives_its_prefix_even_across_restarts),
        FIXTURE_TEST(pages_in_use_outlive_their_packs),
        FIXTURE_TEST(use_is_remembered_across_a_restart),
        FIXTURE_TEST(pinned_pages_stay),
        FIXTURE_TEST(a_conversation_longer_than_the_tier_is_refused_its_tail),
        FIXTURE_TEST(thousands_of_flushes_leave_few_files),
        FIXTURE_TEST(packs_under_a_lost_key_are_evicted),
        FIXTURE_TEST(a_smaller_capacity_is_enforced_on_opening),
        FIXTURE_TEST(two_writers_keep_one_capacity),
        FIXTURE_TEST(a_full_disk_makes_it_evict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
