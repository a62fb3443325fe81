/* A store's stated limits, at them and past them, under caps on memory and time. With an argument,
 * only the tests that match it. */
#include "tests/harness/caps.h"
#include "tests/libflashstore/copy_engine.h"
#include "tests/libflashstore/upkeep_fixture.h"

static flashstore *open_in_memory(uint32_t page_bytes)
{
    flashstore *store;
    assert_ok(flashstore_open(
        "memory://", &(flashstore_options){.page_bytes = page_bytes, .threads = 2}, &store));
    return store;
}

/* Of every byte but zero. */
static char *name_of(size_t length)
{
    char *name = calloc(1, length + 1);
    require(name);
    for (size_t i = 0; i < length; i++)
        name[i] = (char)(i % 255 + 1);
    return name;
}

static void names_have_any_bytes_up_to_their_lengths(void **state)
{
    cap_resources(1024, 10);
    char *name = name_of(FLASHSTORE_MAX_LINEAGE_NAME_BYTES + 1);
    char *region = name_of(FLASHSTORE_MAX_REGION_NAME_BYTES + 1), data[] = "data";
    flashstore *store = open_store(*state);
    flashstore_lineage *lineage;
    assert_fails(flashstore_lineage_open(store, name, &lineage), FLASHSTORE_INVALID, "255");
    assert_ok(flashstore_lineage_open(store, name + 1, &lineage));
    assert_fails(flashstore_region_add(
                     lineage, &(flashstore_region){.name = region, .base = data, .size = 4}),
                 FLASHSTORE_INVALID, "4095");
    assert_fails(flashstore_blob_set(lineage, region, data, 4), FLASHSTORE_INVALID, "4095");
    add_region(lineage, region + 1, data, 4);
    save(lineage);
    flashstore_lineage_close(lineage);
    flashstore_close(store);

    store = open_store(*state);
    assert_region_holds(store, name + 1, 1, region + 1, data, 4);
    flashstore_close(store);
    free(name);
    free(region);
}

static void assert_refused(flashstore_options options, const char *words)
{
    flashstore *store;
    assert_fails(flashstore_open("memory://", &options, &store), FLASHSTORE_INVALID, words);
}

static void options_work_at_their_ends_and_no_further(void **state)
{
    fixture *test = *state;
    cap_resources(1024, 10);
    assert_refused((flashstore_options){.page_bytes = 2 * KIB}, "4 KiB to 2 MiB");
    assert_refused((flashstore_options){.page_bytes = 4 * MIB}, "4 KiB to 2 MiB");
    assert_refused((flashstore_options){.threads = 1025}, "1024");
    assert_refused((flashstore_options){.host_buffer_bytes = 64 * MIB - 1}, "64 MiB");
    assert_refused((flashstore_options){.gpu_buffer_bytes = 64 * MIB - 1}, "64 MiB");
    assert_refused((flashstore_options){.pinned_buffer_bytes = 64 * MIB - 1}, "64 MiB");

    const size_t size = 9 * MIB + 1;
    uint8_t *data = seeded_bytes(size, 1);
    for (int i = 0; i < 4; i++) {
        start_afresh(test);
        test->options.page_bytes = i % 2 ? 4 * KIB : 2 * MIB;
        test->options.threads = i ? 1024 : 1;
        test->options.host_buffer_bytes = test->options.gpu_buffer_bytes =
            test->options.pinned_buffer_bytes = i < 3 ? 64 * MIB : UINT64_MAX;
        save_data(test, "model", data, size);
        assert_ok(restore_data(test, "model", 1, data, size));
    }
    free(data);
}

static void a_store_has_2000_keys(void **state)
{
    (void)state;
    cap_resources(256, 20);
    flashstore *store = open_in_memory(0);
    flashstore_lineage *lineage;
    assert_ok(flashstore_lineage_open(store, "model", &lineage));
    assert_ok(flashstore_blob_set(lineage, "data", "old", 3));
    save(lineage);
    for (int count = 1; count < 2000; count++)
        assert_ok(flashstore_key_rotate(store));
    assert_fails(flashstore_key_rotate(store), FLASHSTORE_NO_SPACE, "copy its snapshots");
    assert_ok(flashstore_blob_set(lineage, "data", "new", 3));
    save(lineage);
    assert_region_holds(store, "model", 1, "data", "old", 3);
    assert_region_holds(store, "model", 2, "data", "new", 3);
    flashstore_lineage_close(lineage);
    flashstore_close(store);
}

/* As by a pod that loses its authority at each start. Each owner's objects stay in use. */
static void gc_knows_the_owners_of_many_takeovers(void **state)
{
    fixture *test = *state;
    cap_resources(1024, 30);
    for (uint64_t owner = 1; owner <= 70; owner++) {
        save_data(test, "model", &owner, sizeof owner);
        assert_ok(flashstore_take_over(test->path, &test->options, NULL, NULL));
    }
    forget(test, "model", 2);
    collect(test, true);
    assert_verifies(test);
    assert_ok(restore_data(test, "model", 1, &(uint64_t){1}, sizeof(uint64_t)));
}

static flashstore_ciphertext_request *real_request;
static size_t bundle_count;

/* Puts bundles of another version before the one that is used. */
static flashstore_status deliver_more_bundles(flashstore_ciphertext_request *request,
                                              const flashstore_message *messages, size_t count,
                                              const flashstore_key_bundle *keys, size_t key_count)
{
    (void)request;
    static flashstore_key_bundle bundles[FLASHSTORE_MAX_KEY_BUNDLES + 1];
    memcpy(bundles + bundle_count - key_count, keys, key_count * sizeof *keys);
    return real_request->deliver(real_request, messages, count, bundles, bundle_count);
}

static flashstore_status (*real_read)(void *context, flashstore_ciphertext_request *request);

static flashstore_status read_with_more_bundles(void *context,
                                                flashstore_ciphertext_request *request)
{
    flashstore_ciphertext_request own = *(real_request = request);
    own.deliver = deliver_more_bundles;
    return real_read(context, &own);
}

static void a_delivery_has_1024_bundles_and_a_message_2_mib(void **state)
{
    cap_resources(1024, 10);
    copy_engine *engine = copy_engine_create(3 * MIB, 1);
    real_read = engine->source.read;
    engine->source.read = read_with_more_bundles;
    flashstore_lineage *lineage = open_engine_lineage(*state, engine, FLASHSTORE_TRACK_SCAN);
    bundle_count = FLASHSTORE_MAX_KEY_BUNDLES + 1;
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_INVALID, "1024");
    bundle_count--;
    engine->longest_message = FLASHSTORE_MAX_MESSAGE_BYTES + RESIDENCY_BYTES;
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_INVALID, "2 MiB");
    engine->longest_message = FLASHSTORE_MAX_MESSAGE_BYTES;
    assert_int_equal(save(lineage), 1);
    assert_ok(restore_data(*state, "model", 1, engine->memory, engine->size));
    flashstore_lineage_close(lineage);
    copy_engine_destroy(engine);
}

/* Zeros, but for the last byte of a region of that size. */
static flashstore_status read_sparse(void *context, uint64_t offset, void *buffer, size_t size)
{
    memset(buffer, 0, size);
    ((uint8_t *)buffer)[size - 1] = offset + size == *(const uint64_t *)context;
    return FLASHSTORE_OK;
}

static flashstore_status save_sparse(flashstore *store, uint64_t size)
{
    flashstore_lineage *lineage;
    assert_ok(flashstore_lineage_open(store, "model", &lineage));
    flashstore_status status = flashstore_region_add(
        lineage,
        &(flashstore_region){.name = "data", .size = size, .read = read_sparse, .context = &size});
    if (status == FLASHSTORE_OK)
        status = flashstore_save(lineage, NULL, NULL);
    flashstore_lineage_close(lineage);
    return status;
}

static const uint64_t most_bytes = 4 * KIB << 27;

static void a_snapshot_of_too_many_pages_is_refused_before_memory_is_taken(void **state)
{
    (void)state;
    cap_resources(256, 2);
    flashstore *store = open_in_memory(4 * KIB);
    assert_fails(save_sparse(store, most_bytes + 1), FLASHSTORE_INVALID, "larger pages");
    assert_fails(save_sparse(store, INT64_MAX), FLASHSTORE_INVALID, "larger pages");

    flashstore_lineage *lineage;
    assert_ok(flashstore_lineage_open(store, "model", &lineage));
    flashstore_region half = {.name = "a", .size = most_bytes / 2 + 1, .read = read_sparse};
    assert_ok(flashstore_region_add(lineage, &half));
    half.name = "b";
    assert_ok(flashstore_region_add(lineage, &half));
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_INVALID, "larger pages");
    flashstore_lineage_close(lineage);
    flashstore_close(store);
}

static void a_snapshot_has_2_to_the_27_pages(void **state)
{
    (void)state;
    skip_unless_thorough();
    cap_resources(10 << 10, 900);
    flashstore *store = open_in_memory(4 * KIB);
    assert_ok(save_sparse(store, most_bytes));
    flashstore_snapshot *snapshot;
    uint8_t end[2];
    assert_ok(flashstore_snapshot_open(store, "model", 1, &snapshot));
    assert_ok(flashstore_snapshot_read(snapshot, "data", most_bytes - 2, end, 2));
    assert_memory_equal(end, "\0\1", 2);
    flashstore_snapshot_close(snapshot);
    flashstore_close(store);
}

static flashstore_part save_rank(flashstore *store, uint32_t rank)
{
    flashstore_lineage *lineage;
    flashstore_part part;
    assert_ok(flashstore_lineage_open_rank(store, "group", rank, FLASHSTORE_MAX_RANKS, &lineage));
    assert_ok(flashstore_blob_set(lineage, "data", &rank, sizeof rank));
    assert_ok(flashstore_save_part(lineage, NULL, &part));
    part.bytes = memcpy(seeded_bytes(part.size, 0), part.bytes, part.size);
    flashstore_lineage_close(lineage);
    return part;
}

static void a_group_has_no_more_than_65536_ranks(void **state)
{
    (void)state;
    cap_resources(256, 2);
    const uint32_t most = FLASHSTORE_MAX_RANKS;
    flashstore *store = open_in_memory(0);
    flashstore_lineage *lineage;
    assert_fails(flashstore_lineage_open_rank(store, "group", 0, most + 1, &lineage),
                 FLASHSTORE_INVALID, "65536");
    flashstore_part part = save_rank(store, most - 1);
    assert_fails(flashstore_group_commit(store, "group", &part, most + 1, NULL, NULL),
                 FLASHSTORE_INVALID, "65536");
    free((void *)part.bytes);
    flashstore_close(store);
}

static void a_group_of_65536_ranks_commits_and_is_kept_up(void **state)
{
    (void)state;
    skip_unless_thorough();
    cap_resources(1024, 300);
    static flashstore_part parts[FLASHSTORE_MAX_RANKS];
    const uint32_t count = FLASHSTORE_MAX_RANKS;
    flashstore *store = open_in_memory(0);
    for (uint32_t rank = 0; rank < count; rank++)
        parts[rank] = save_rank(store, rank);
    assert_ok(flashstore_group_commit(store, "group", parts, count, NULL, NULL));
    assert_ok(flashstore_gc(store, &(flashstore_gc_options){.now = true}, NULL));
    assert_ok(flashstore_verify(store, NULL, NULL));
    for (uint32_t rank = 0, held; rank < count; rank++) {
        flashstore_snapshot *snapshot;
        assert_ok(flashstore_snapshot_open_rank(store, "group", 1, rank, &snapshot));
        assert_ok(flashstore_snapshot_read(snapshot, "data", 0, &held, sizeof held));
        assert_int_equal(held, rank);
        flashstore_snapshot_close(snapshot);
        free((void *)parts[rank].bytes);
    }
    flashstore_close(store);
}

int main(int count, char **arguments)
{
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(names_have_any_bytes_up_to_their_lengths),
        FIXTURE_TEST(options_work_at_their_ends_and_no_further),
        cmocka_unit_test(a_store_has_2000_keys),
        FIXTURE_TEST(gc_knows_the_owners_of_many_takeovers),
        FIXTURE_TEST(a_delivery_has_1024_bundles_and_a_message_2_mib),
        cmocka_unit_test(a_snapshot_of_too_many_pages_is_refused_before_memory_is_taken),
        cmocka_unit_test(a_snapshot_has_2_to_the_27_pages),
        cmocka_unit_test(a_group_has_no_more_than_65536_ranks),
        cmocka_unit_test(a_group_of_65536_ranks_commits_and_is_kept_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
