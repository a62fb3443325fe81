/* Two processes that are restored from one image have the same memory, and differ only in what the
 * kernel tells them afterwards. So each nonce must come from the kernel during the call that uses
 * it. That is what these check; they make no clone. */
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "format/pack_table.h"
#include "format/tail.h"
#include "libflashstore/kv/cache/cache.h"
#include "libflashstore/store/store.h"
#include "support/array.h"
#include "tests/libflashstore/kv/engine.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t drawn[64 * KIB];
static size_t drawn_bytes;

ssize_t getrandom(void *buffer, size_t size, unsigned flags)
{
    ssize_t got = syscall(SYS_getrandom, buffer, size, flags);
    pthread_mutex_lock(&lock);
    size_t kept = got > 0 ? min_u64((size_t)got, sizeof drawn - drawn_bytes) : 0;
    memcpy(drawn + drawn_bytes, buffer, kept);
    drawn_bytes += kept;
    pthread_mutex_unlock(&lock);
    return got;
}

static void take_image(void)
{
    pthread_mutex_lock(&lock);
    drawn_bytes = 0;
    pthread_mutex_unlock(&lock);
}

static void assert_drawn_since(const void *bytes, size_t size)
{
    pthread_mutex_lock(&lock);
    bool is_drawn = memmem(drawn, drawn_bytes, bytes, size);
    pthread_mutex_unlock(&lock);
    assert_true(is_drawn);
}

static void a_put_draws_its_nonces_after_the_image(void **state)
{
    (void)state;
    engine *one = engine_open(small_engine(4));
    for (uint64_t number = 1; number <= 3; number++) {
        take_image();
        flashstore_kv_batch *batch = chain(one, number, 1);
        assert_string_equal(put(one, batch), "D");
        slot_of(one, batch->pages);
        assert_drawn_since(kv_slots_seal(&one->cache->pool->slots, batch->pages)->nonce,
                           NONCE_BYTES);
    }
    engine_destroy(one);
}

/* The newest object of a kind. Returns its tail, which lasts until the next call. */
static uint8_t *assert_salt_drawn(fixture *test, const char *kind, object_reference *reference)
{
    static uint8_t bytes[64 * KIB];
    file_list *files = list_files(test, kind);
    FILE *file = fopen(files->paths[files->count - 1], "rb");
    require(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    free(files);
    trailer end;
    assert_ok(trailer_decode(bytes + size - TRAILER_BYTES, &end));
    assert_drawn_since(end.salt, sizeof end.salt);
    *reference =
        (object_reference){.data_bytes = end.data_bytes, .tail_bytes = size - end.data_bytes};
    return bytes + end.data_bytes;
}

static void a_save_draws_its_keys_nonces_and_salts_after_the_image(void **state)
{
    flashstore *store = open_store(*state);
    flashstore_lineage *lineage;
    assert_ok(flashstore_lineage_open(store, "model", &lineage));
    uint64_t data;
    add_region(lineage, "data", &data, sizeof data);
    for (data = 1; data <= 3; data++) {
        take_image();
        save(lineage);
        pack_table table = {{.key_count = 1, .page_count = 1},
                            &(secret_key){{0}},
                            &(pack_entry){.offset = 0},
                            NULL};
        object_reference *pack = &table.summary.reference;
        assert_salt_drawn(*state, "catalogs", pack);
        assert_salt_drawn(*state, "manifests", pack);
        uint8_t *tail = assert_salt_drawn(*state, "packs", pack);
        decoder body;
        assert_ok(tail_open_found(store->keys, OBJECT_PACK, pack, tail, &body));
        assert_ok(pack_table_decode(&body, &table));
        assert_drawn_since(table.keys, sizeof *table.keys);
        assert_drawn_since(table.entries->nonce, NONCE_BYTES);
    }
    flashstore_lineage_close(lineage);
    flashstore_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_put_draws_its_nonces_after_the_image),
        FIXTURE_TEST(a_save_draws_its_keys_nonces_and_salts_after_the_image),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
