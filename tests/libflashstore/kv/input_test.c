/* What a cache refuses, and how it says so. */
#include <sys/wait.h>
#include <unistd.h>

#include "gpu/confidential.h"
#include "tests/libflashstore/kv/engine.h"

static void assert_refused(const flashstore_kv_options *options, flashstore_status status,
                           const char *words)
{
    flashstore_kv *cache;
    assert_fails(flashstore_kv_open(options, &cache), status, words);
    assert_null(cache);
}

static void assert_fragment_refused(engine *one, flashstore_kv_fragment changed, const char *words)
{
    flashstore_kv_fragment *second = (flashstore_kv_fragment *)&one->groups[0].fragments[1],
                           kept = *second;
    *second = changed;
    assert_refused(&one->options, FLASHSTORE_INVALID, words);
    *second = kept;
}

static void a_bad_layout_is_refused_by_fragment(void **state)
{
    (void)state;
    engine *one = small_engine(4);
    void *base = one->groups[0].fragments[0].base;
    assert_fragment_refused(one, (flashstore_kv_fragment){base, 0, 0, 0},
                            "fragment 1 of KV group 0 is empty");
    assert_fragment_refused(one, (flashstore_kv_fragment){base, 8, 16, 0}, "blocks overlap");
    assert_fragment_refused(one, (flashstore_kv_fragment){base, UINT64_MAX / 2, 16, 0},
                            "end of memory");
    assert_fragment_refused(one, (flashstore_kv_fragment){base, 0, 16, 1}, "earlier band");
    assert_fragment_refused(one, (flashstore_kv_fragment){base, 0, 16, 1024},
                            "limit of 1,024 bands");
    assert_fragment_refused(one, (flashstore_kv_fragment){base, 0, 1 << 30, 0}, "limit of 1 GiB");
    assert_fragment_refused(one, (flashstore_kv_fragment){NULL, 0, 16, 0}, "needs a base");
    assert_fragment_refused(one, (flashstore_kv_fragment){(void *)4096, 0, 16, 0},
                            "fragment 1 of KV group 0: ");
    engine_destroy(one);
}

/* Every test here runs as if in a container of this size. */
uint64_t __wrap_memory_limit_bytes(void);
uint64_t __wrap_memory_limit_bytes(void)
{
    return 512 * MIB;
}

static void bad_options_are_refused_with_the_way_out(void **state)
{
    (void)state;
    engine *one = small_engine(4);
    assert_refused(NULL, FLASHSTORE_INVALID, "from 1 to 256 groups");
    flashstore_kv_options options = one->options;
    options.pool_bytes = SMALL_PAGE - 1;
    assert_refused(&options, FLASHSTORE_INVALID, "no slot: raise it");
    options.pool_bytes = (uint64_t)SMALL_PAGE << 30;
    assert_refused(&options, FLASHSTORE_NO_MEMORY, "lower pool_bytes");
    options.pool_bytes = 513 * MIB;
    assert_refused(&options, FLASHSTORE_NO_MEMORY, "513 MiB does not fit in the 512 MiB");
    options = one->options;
    options.require_confidential = true;
    if (confidential_mode_ask() != FLASHSTORE_CONFIDENTIAL_ON)
        assert_refused(&options, FLASHSTORE_GPU, "confidential");
    options = one->options;
    options.tier_bytes = SMALL_PAGE;
    assert_refused(&options, FLASHSTORE_INVALID, "there is no tier");
    options.tier_location = "memory://";
    assert_refused(&options, FLASHSTORE_INVALID, "give at least");
    options.tier_bytes = MIB;
    options.tier_location = "gopher://hole";
    assert_refused(&options, FLASHSTORE_UNSUPPORTED, "gopher");
    engine_destroy(one);
}

static void a_bad_batch_starts_nothing(void **state)
{
    (void)state;
    engine *one = engine_open(small_engine(4));
    flashstore_kv_request *request;
    flashstore_kv_batch *batch = chain(one, 1, 3);
    batch->pages[2].block = 64;
    assert_fails(flashstore_kv_put(one->cache, batch, &request), FLASHSTORE_INVALID,
                 "page 2 of the batch names block 64, but there are only 64");
    assert_null(request);
    batch->pages[2] = (flashstore_kv_page){.group = 1};
    assert_fails(flashstore_kv_get(one->cache, batch, &request), FLASHSTORE_INVALID, "group 1");
    batch->page_count = 2;
    batch->stream = batch;
    assert_fails(flashstore_kv_put(one->cache, batch, &request), FLASHSTORE_INVALID, "host memory");
    batch->stream = NULL;
    batch->space = NULL;
    assert_fails(flashstore_kv_put(one->cache, batch, &request), FLASHSTORE_INVALID,
                 "names their model");
    assert_fails(flashstore_kv_put(one->cache, NULL, &request), FLASHSTORE_INVALID, "NULL");
    assert_fails(flashstore_kv_put(NULL, batch, &request), FLASHSTORE_INVALID, "NULL");
    assert_string_equal(places(one, chain(one, 1, 3)), "---");
    assert_string_equal(put(one, chain(one, 1, 0)), "");
    assert_ok(flashstore_kv_flush(one->cache, 0));
    engine_destroy(one);
}

static void a_page_named_twice_is_stored_once(void **state)
{
    (void)state;
    engine *one = engine_open(small_engine(4));
    flashstore_kv_batch *batch = chain(one, 1, 2);
    batch->pages[1] = batch->pages[0];
    batch->pages[1].block = 1;
    assert_string_equal(put(one, batch), "DP");
    assert_string_equal(get(one, batch), "DD");
    engine_destroy(one);
}

static void a_forked_child_is_refused_and_harms_nothing(void **state)
{
    (void)state;
    engine *one = engine_open(small_engine(4));
    flashstore_kv_batch *batch = chain(one, 1, 2);
    assert_all(put(one, batch), 'D');
    pid_t child = fork();
    if (child == 0) {
        bool is_refused = flashstore_kv_put(one->cache, batch, NULL) == FLASHSTORE_INVALID &&
                          strstr(flashstore_error_message(), "fork");
        flashstore_kv_close(one->cache);
        _exit(!is_refused);
    }
    int status;
    require(waitpid(child, &status, 0) == child && status == 0);
    assert_all(get(one, batch), 'D');
    engine_destroy(one);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_layout_is_refused_by_fragment),
        cmocka_unit_test(bad_options_are_refused_with_the_way_out),
        cmocka_unit_test(a_bad_batch_starts_nothing),
        cmocka_unit_test(a_page_named_twice_is_stored_once),
        cmocka_unit_test(a_forked_child_is_refused_and_harms_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
