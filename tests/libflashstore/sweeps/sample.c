#include "tests/libflashstore/sweeps/sample.h"

#include "tests/libflashstore/sweeps/scene.h"

void sample_make(const site *where)
{
    scene maker;
    scene_begin(&maker, where, host_subject());
    assert_ok(scene_save(&maker, MODEL, 1));
    assert_ok(scene_save(&maker, MODEL, 2));
    assert_ok(scene_save(&maker, CIPHERTEXT, 1));
    assert_ok(flashstore_key_rotate(maker.stores[ORIGINAL]));
    assert_ok(scene_save(&maker, CIPHERTEXT, 2));
    assert_ok(scene_save(&maker, MODEL, 3));
    assert_ok(scene_save(&maker, GROUP, 1));
    assert_ok(flashstore_forget(maker.stores[ORIGINAL], lineage_names[MODEL], 1, NULL));
    assert_ok(scene_open_cache(&maker));
    for (unsigned pages = 0x03; pages & SAMPLE_KV_PAGES; pages <<= 2) {
        assert_ok(kv_engine_put(&maker.kv, pages));
        assert_ok(flashstore_kv_flush(maker.kv.cache, -1));
    }
    scene_end(&maker);
}

facts sample_facts(void)
{
    return (facts){.stores[ORIGINAL] = {.opens = true,
                                        .verifies = true,
                                        .keys = 0x3,
                                        .listed = {0x6, 0x1, 0x3},
                                        .restored = {0x6, 0x1, 0x3}},
                   .kv_pages = SAMPLE_KV_PAGES};
}
