#include "libflashstore/pipeline/pool.h"

#include <stdatomic.h>

#include "tests/harness/harness.h"

typedef struct supply {
    atomic_int left;
    atomic_int alive;
    pthread_barrier_t *meeting; /* where makers wait for each other, or NULL */
} supply;

static flashstore_status create(void *context, void **item)
{
    supply *source = context;
    if (source->meeting)
        pthread_barrier_wait(source->meeting);
    if (source->left-- <= 0)
        return flashstore_fail(FLASHSTORE_NO_MEMORY, "none left");
    source->alive++;
    *item = calloc(1, sizeof(atomic_int));
    return FLASHSTORE_OK;
}

static void destroy(void *context, void *item)
{
    ((supply *)context)->alive--;
    free(item);
}

static void *borrow_often(void *argument)
{
    for (int round = 0; round < 2000; round++) {
        void *item = round % 2 ? pool_try_take(argument) : NULL;
        if (!item)
            assert_ok(pool_take(argument, &item));
        atomic_int *users = item;
        require(++*users == 1);
        --*users;
        pool_give(argument, item);
    }
    return NULL;
}

static void borrowers_share_what_could_be_made(void **state)
{
    (void)state;
    supply source = {.left = 2};
    pool shared;
    pool_init(&shared, &(pool_maker){create, destroy, &source, true, false}, 8);
    assert_ok(pool_fill(&shared, 8));
    pthread_t threads[5];
    for (size_t i = 0; i < 5; i++)
        require(pthread_create(&threads[i], NULL, borrow_often, &shared) == 0);
    for (size_t i = 0; i < 5; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(source.alive, 2);
    pool_free(&shared);
    assert_int_equal(source.alive, 0);
}

static void items_are_made_side_by_side_up_to_the_limit(void **state)
{
    (void)state;
    pthread_barrier_t meeting;
    pthread_barrier_init(&meeting, NULL, 3);
    supply source = {.left = 100, .meeting = &meeting};
    pool ring;
    pool_init(&ring, &(pool_maker){create, destroy, &source, true, false}, 9);
    assert_ok(pool_fill(&ring, 100));
    assert_int_equal(source.alive, 9);
    pool_free(&ring);
    assert_int_equal(source.left, 91);
    pthread_barrier_destroy(&meeting);
}

static void an_unlimited_pool_fails_rather_than_waits_and_tries_again_later(void **state)
{
    (void)state;
    supply source = {.left = 1};
    pool open;
    pool_init(&open, &(pool_maker){create, destroy, &source, false, false}, POOL_UNLIMITED);
    void *first, *second;
    assert_ok(pool_take(&open, &first));
    assert_fails(pool_take(&open, &second), FLASHSTORE_NO_MEMORY, "none left");
    source.left = 1;
    assert_ok(pool_take(&open, &second));
    pool_give(&open, second);
    pool_give(&open, first);
    assert_ptr_equal(pool_try_take(&open), first);
    pool_give(&open, first);
    pool_free(&open);
}

static void a_lower_limit_takes_free_items_at_once_and_lent_ones_on_their_return(void **state)
{
    (void)state;
    supply source = {.left = 9};
    pool shrinking;
    pool_init(&shrinking, &(pool_maker){create, destroy, &source, true, false}, 4);
    assert_ok(pool_fill(&shrinking, 4));
    void *lent[3];
    for (size_t i = 0; i < 3; i++)
        assert_ok(pool_take(&shrinking, &lent[i]));
    pool_lower_limit(&shrinking, 2);
    assert_int_equal(source.alive, 3);
    for (size_t i = 0; i < 3; i++) {
        pool_give(&shrinking, lent[i]);
        assert_int_equal(source.alive, 2);
    }
    assert_ok(pool_fill(&shrinking, 4));
    assert_int_equal(source.alive, 2);
    pool_free(&shrinking);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(borrowers_share_what_could_be_made),
        cmocka_unit_test(items_are_made_side_by_side_up_to_the_limit),
        cmocka_unit_test(an_unlimited_pool_fails_rather_than_waits_and_tries_again_later),
        cmocka_unit_test(a_lower_limit_takes_free_items_at_once_and_lent_ones_on_their_return),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
