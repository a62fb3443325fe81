/* A cache with a tier, on every storage. Two handles stand for two processes. */
#include <unistd.h>

#include "libflashstore/kv/cache/cache.h"
#include "tests/libflashstore/kv/tier_tools.h"

static void pages_are_found_again_after_a_restart(void **state)
{
    engine *one = engine_open(tiered_engine(*state, 32));
    store_chain(one, 1, 20);
    assert_int_equal(stats_of(one).tier_unwritten_pages, 0);
    engine_open(one);
    assert_all(places(one, chain(one, 1, 20)), 't');
    assert_all(get(one, chain(one, 1, 20)), 'D');
    assert_all(places(one, chain(one, 1, 20)), 'p');
    assert_int_equal(stats_of(one).tier_read_bytes, 20 * SMALL_PAGE);
    one->space.tenant = "another";
    assert_all(places(one, chain(one, 1, 20)), '-');
    engine_destroy(one);
}

static void a_page_is_written_through_after_its_delay(void **state)
{
    engine *one = tiered_engine(*state, 32), *other = tiered_engine(*state, 32);
    one->options.tier_delay_ms = other->options.tier_refresh_ms = 20;
    engine_open(other);
    assert_all(put(engine_open(one), chain(one, 1, 3)), 'D');
    for (int waited = 0; strcmp(places(other, chain(other, 1, 3)), "ttt") != 0; waited += 10)
        require(waited < TIMEOUT_MS && usleep(10000) == 0);
    assert_all(get(other, chain(other, 1, 3)), 'D');
    engine_destroy(other);
    engine_destroy(one);
}

static void write_back_waits_for_half_a_pool_or_a_flush(void **state)
{
    engine *one = tiered_engine(*state, 16);
    one->options.write_back = true;
    one->options.tier_delay_ms = 1;
    assert_all(put(engine_open(one), chain(one, 1, 4)), 'D');
    assert_ok(flashstore_kv_remove(one->cache, chain(one, 4, 1)));
    usleep(50000);
    assert_int_equal(stats_of(one).tier_written_bytes, 0);
    assert_all(put(one, chain(one, 100, 8)), 'D');
    for (int waited = 0; stats_of(one).tier_pages < 3; waited++)
        require(waited < TIMEOUT_MS && usleep(1000) == 0);
    assert_int_equal(stats_of(one).tier_unwritten_pages, 8);
    flush(one);
    assert_string_equal(places(engine_open(one), chain(one, 1, 4)), "ttt-");
    assert_all(get(one, chain(one, 100, 8)), 'D');
    engine_destroy(one);
}

static void pages_removed_before_their_write_back_give_up_their_slots(void **state)
{
    engine *one = tiered_engine(*state, 8);
    one->options.write_back = true;
    assert_all(put(engine_open(one), chain(one, 1, 8)), 'D');
    assert_ok(flashstore_kv_remove(one->cache, chain(one, 1, 8)));
    assert_all(put(one, chain(one, 100, 8)), 'D');
    flush(one);
    assert_all(put(one, chain(one, 1, 8)), 'D');
    assert_ok(flashstore_kv_remove(one->cache, chain(one, 1, 8)));
    assert_all(get(one, chain(one, 100, 8)), 'D');
    engine_destroy(one);
}

static void a_prefetch_fills_the_pool_as_far_as_it_goes(void **state)
{
    engine *one = engine_open(tiered_engine(*state, 4));
    store_chain(one, 1, 6);
    flashstore_kv_request *request;
    assert_ok(flashstore_kv_prefetch(engine_open(one)->cache, chain(one, 0, 7), &request));
    assert_string_equal(outcomes_of(request, 7), "MDDDDBB");
    assert_ok(flashstore_kv_prefetch(one->cache, chain(one, 1, 2), &request));
    assert_string_equal(outcomes_of(request, 2), "PP");
    long reads = ((fixture *)*state)->reads;
    assert_all(get(one, chain(one, 1, 4)), 'D');
    assert_int_equal(((fixture *)*state)->reads, reads);
    engine_destroy(one);
}

static void a_removed_page_stays_away_and_its_neighbours_stay(void **state)
{
    engine *one = engine_open(tiered_engine(*state, 32)),
           *other = engine_open(tiered_engine(*state, 32));
    store_chain(one, 1, 5);
    /* Unaware of those, it makes second copies. */
    store_chain(other, 2, 5);
    flush(one);
    assert_ok(flashstore_kv_remove(one->cache, chain(one, 3, 1)));
    flush(one);
    assert_string_equal(get(engine_open(other), chain(other, 1, 6)), "DDMDDD");
    engine_destroy(other);
    engine_destroy(one);
}

static void a_reader_follows_pages_that_another_has_moved(void **state)
{
    engine *one = engine_open(tiered_engine(*state, 32));
    store_chain(one, 1, 5);
    engine *other = engine_open(tiered_engine(*state, 32));
    assert_ok(flashstore_kv_remove(one->cache, chain(one, 5, 1)));
    flush(one);
    assert_string_equal(get(other, chain(other, 1, 5)), "DDDDM");
    engine_destroy(other);
    engine_destroy(one);
}

static void a_read_only_cache_writes_and_deletes_nothing(void **state)
{
    fixture *test = *state;
    engine *one = engine_open(tiered_engine(test, 32));
    store_chain(one, 1, 3);
    long puts = test->puts, swaps = test->swaps;
    test->options.mode = FLASHSTORE_OPEN_READ_ONLY;
    engine *reader = tiered_engine(test, 32);
    reader->options.tier_bytes = 0;
    assert_all(get(engine_open(reader), chain(reader, 1, 3)), 'D');
    store_chain(reader, 10, 3);
    assert_ok(flashstore_kv_remove(reader->cache, chain(reader, 1, 3)));
    assert_fails(flashstore_kv_clear(reader->cache), FLASHSTORE_READ_ONLY, "read-only");
    engine_destroy(reader);
    require(test->puts == puts && test->swaps == swaps);
    assert_all(get(engine_open(one), chain(one, 1, 3)), 'D');
    engine_destroy(one);
}

static void a_clear_holds_for_all_and_frees_the_space(void **state)
{
    engine *one = engine_open(tiered_engine(*state, 32));
    store_chain(one, 1, 3);
    engine *other = engine_open(tiered_engine(*state, 32));
    assert_ok(flashstore_kv_clear(one->cache));
    assert_string_equal(places(one, chain(one, 1, 3)), "---");
    flush(one);
    assert_int_equal(list_tier(*state).count, 0);
    store_chain(one, 10, 2);
    flush(other);
    assert_string_equal(places(other, chain(other, 1, 3)), "---");
    assert_all(get(other, chain(other, 10, 2)), 'D');
    engine_destroy(other);
    engine_destroy(one);
}

static void a_private_key_shares_nothing_and_leaves_nothing(void **state)
{
    fixture *test = *state;
    engine *engines[2];
    for (int i = 0; i < 2; i++) {
        engines[i] = small_engine(2);
        engines[i]->options.tier_storage = &test->storage;
        engines[i]->options.tier_bytes = MIB;
        assert_all(places(engine_open(engines[i]), chain(engines[i], 1, 6)), '-');
        store_chain(engines[i], 1, 6);
    }
    engine_destroy(engines[0]);
    assert_all(get(engines[1], chain(engines[1], 1, 6)), 'D');
    engine_destroy(engines[1]);
    assert_int_equal(list_tier(test).count, 0);
}

static void the_capacity_holds_and_the_newest_pages_stay(void **state)
{
    engine *one = tiered_engine(*state, 16);
    one->options.tier_bytes = 512 * KIB;
    engine_open(one);
    for (uint64_t first = 100; first < 100 + 8 * 30; first += 8) {
        store_chain(one, first, 8);
        assert_in_range(list_tier(*state).bytes, 1, 512 * KIB);
    }
    assert_all(places(engine_open(one), chain(one, 100, 8)), '-');
    assert_all(get(one, chain(one, 340 - 64, 64)), 'D');
    engine_destroy(one);
}

static void snapshots_and_the_tier_share_a_store(void **state)
{
    engine *one = engine_open(tiered_engine(*state, 32));
    uint8_t *data = seeded_bytes(PAGE, 1);
    store_chain(one, 1, 3);
    assert_int_equal(save_data(*state, "model", data, PAGE), 1);
    assert_all(get(engine_open(one), chain(one, 1, 3)), 'D');
    assert_ok(flashstore_kv_clear(one->cache));
    store_chain(one, 10, 3);
    assert_int_equal(save_data(*state, "model", data, PAGE), 2);
    assert_ok(flashstore_verify(one->options.store, NULL, NULL));
    assert_all(get(engine_open(one), chain(one, 10, 3)), 'D');
    assert_ok(restore_data(*state, "model", 1, data, PAGE));
    engine_destroy(one);
    free(data);
}

/* The tail is still on its way into the pool, and takes every slot that the prefix could have. */
static void a_get_does_not_wait_for_slots_that_it_holds_itself(void **state)
{
    engine *one = engine_open(tiered_engine(*state, 4));
    store_chain(one, 1, 6);
    for (int attempt = 0; attempt < 20; attempt++) {
        flashstore_kv_request *request;
        flashstore_kv_batch *tail = chain(one, 3, 4), *whole = chain(one, 1, 6);
        engine_compute(engine_open(one), NULL);
        assert_ok(flashstore_kv_prefetch(one->cache, tail, NULL));
        assert_ok(flashstore_kv_get(one->cache, whole, &request));
        assert_string_equal(outcomes_of(request, 6), "DDDDDD");
        engine_check(one, whole, "DDDDDD");
    }
    engine_destroy(one);
}

static void write_back_does_not_undo_the_clear_of_another(void **state)
{
    engine *one = tiered_engine(*state, 16), *other = engine_open(tiered_engine(*state, 16));
    one->options.write_back = true;
    one->options.tier_refresh_ms = 5;
    one->options.event_capacity = 64;
    assert_all(put(engine_open(one), chain(one, 1, 3)), 'D');
    assert_ok(flashstore_kv_clear(other->cache));
    flashstore_kv_event event = {0};
    for (size_t waited = 0, count; event.kind != FLASHSTORE_KV_CLEARED; waited++) {
        assert_ok(flashstore_kv_events(one->cache, &event, 1, &count));
        require(waited < TIMEOUT_MS && usleep(1000) == 0);
    }
    store_chain(one, 4, 1);
    assert_string_equal(places(engine_open(other), chain(other, 1, 4)), "---t");
    engine_destroy(other);
    engine_destroy(one);
}

static secret_key key_of_new_page(engine *one, uint64_t number)
{
    flashstore_kv_page *page = chain(one, number, 1)->pages;
    store_chain(one, number, 1);
    slot_of(one, page);
    return kv_slots_seal(&one->cache->pool->slots, page)->key;
}

/* Whoever has the store's old key can read the old packs' tables, and the data keys in them. */
static void an_old_table_has_no_key_to_later_pages(void **state)
{
    engine *one = engine_open(tiered_engine(*state, 16));
    secret_key first = key_of_new_page(one, 1), second = key_of_new_page(one, 2);
    assert_memory_equal(&first, &second, sizeof first);
    assert_ok(flashstore_key_rotate(one->options.store));
    flush(one);
    secret_key rotated = key_of_new_page(one, 3);
    assert_memory_not_equal(&first, &rotated, sizeof first);
    assert_ok(flashstore_kv_clear(one->cache));
    secret_key cleared = key_of_new_page(one, 4);
    assert_memory_not_equal(&rotated, &cleared, sizeof first);
    engine_destroy(one);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(pages_are_found_again_after_a_restart),
        FIXTURE_TEST(a_page_is_written_through_after_its_delay),
        FIXTURE_TEST(write_back_waits_for_half_a_pool_or_a_flush),
        FIXTURE_TEST(pages_removed_before_their_write_back_give_up_their_slots),
        FIXTURE_TEST(a_prefetch_fills_the_pool_as_far_as_it_goes),
        FIXTURE_TEST(a_removed_page_stays_away_and_its_neighbours_stay),
        FIXTURE_TEST(a_reader_follows_pages_that_another_has_moved),
        FIXTURE_TEST(a_read_only_cache_writes_and_deletes_nothing),
        FIXTURE_TEST(a_clear_holds_for_all_and_frees_the_space),
        FIXTURE_TEST(a_private_key_shares_nothing_and_leaves_nothing),
        FIXTURE_TEST(the_capacity_holds_and_the_newest_pages_stay),
        FIXTURE_TEST(snapshots_and_the_tier_share_a_store),
        FIXTURE_TEST(a_get_does_not_wait_for_slots_that_it_holds_itself),
        FIXTURE_TEST(write_back_does_not_undo_the_clear_of_another),
        FIXTURE_TEST(an_old_table_has_no_key_to_later_pages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
