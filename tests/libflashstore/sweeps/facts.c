#include "tests/libflashstore/sweeps/facts.h"

#include <stdio.h>

#include "support/array.h"
#include "tests/libflashstore/sweeps/kv_engine.h"

static char last_refusal[512];

/* Nothing is planted while facts are found, so any other failure is the library's. */
static bool succeeds(flashstore_status status)
{
    if (status != FLASHSTORE_DAMAGED && status != FLASHSTORE_ROLLED_BACK &&
        status != FLASHSTORE_NO_KEY && status != FLASHSTORE_NOT_FOUND)
        assert_ok(status);
    if (status != FLASHSTORE_OK)
        snprintf(last_refusal, sizeof last_refusal, "%s", flashstore_error_message());
    return status == FLASHSTORE_OK;
}

static bool was_ever_saved(const uint8_t found[DATA_BYTES])
{
    uint8_t expected[DATA_BYTES];
    for (lineage_role lineage = MODEL; lineage < RECOVERED; lineage++)
        for (uint64_t version = 1; version <= new_versions[lineage]; version++)
            for (uint32_t rank = 0; rank < GROUP_RANKS; rank++) {
                data_fill(expected, lineage, version, rank);
                if (memcmp(found, expected, DATA_BYTES) == 0)
                    return true;
            }
    return false;
}

static flashstore_status read_rank(const flashstore_snapshot *snapshot, lineage_role lineage)
{
    uint8_t found[DATA_BYTES], expected[DATA_BYTES];
    flashstore_status status =
        flashstore_snapshot_read(snapshot, "data", 0, memset(found, GUARD, DATA_BYTES), DATA_BYTES);
    if (lineage == RECOVERED) {
        require(status != FLASHSTORE_OK || was_ever_saved(found));
        return status;
    }
    const flashstore_snapshot_info *info = flashstore_snapshot_describe(snapshot);
    uint64_t version = min_u64(info->generation, new_versions[lineage]), step = version;
    data_fill(expected, lineage, version, info->rank);
    memory_check(host_subject(), (uintptr_t)found, expected, DATA_BYTES, status == FLASHSTORE_OK);
    if (status != FLASHSTORE_OK || lineage != MODEL || version < new_versions[MODEL])
        return status;
    step = 0;
    TRY(flashstore_snapshot_read(snapshot, "step", 0, &step, sizeof step));
    require(step == version);
    return FLASHSTORE_OK;
}

static bool restores(flashstore *store, const flashstore_snapshot_info *info, lineage_role lineage)
{
    bool is_whole = true;
    for (uint32_t rank = 0; rank < info->rank_count; rank++) {
        flashstore_snapshot *snapshot = NULL;
        is_whole &= succeeds(flashstore_snapshot_open_rank(store, info->lineage, info->generation,
                                                           rank, &snapshot)) &&
                    succeeds(read_rank(snapshot, lineage));
        flashstore_snapshot_close(snapshot);
    }
    return is_whole;
}

static store_facts look_into(flashstore *store)
{
    store_facts found = {.opens = store != NULL};
    if (!store)
        return found;
    flashstore_store_info about = {0};
    assert_ok(flashstore_stat(store, &about));
    found.keys = (uint8_t)((1U << about.key_number) - 1);
    flashstore_listing *listing;
    assert_ok(flashstore_list(store, NULL, &listing));
    const flashstore_snapshot_info *info;
    for (size_t i = 0; (info = flashstore_listing_at(listing, i)); i++) {
        lineage_role lineage = MODEL;
        while (strcmp(info->lineage, lineage_names[lineage]) != 0)
            require(++lineage < LINEAGE_COUNT);
        require(info->generation <= 8);
        uint8_t bit = (uint8_t)(1U << (info->generation - 1));
        found.listed[lineage] |= bit;
        found.restored[lineage] |= restores(store, info, lineage) ? bit : 0;
    }
    flashstore_listing_close(listing);
    found.verifies = succeeds(flashstore_verify(store, NULL, NULL));
    return found;
}

/* NULL if it is refused. */
static flashstore *open_to_read(const site *where, store_role role, authority_role authority)
{
    const flashstore_authority *real = &where->real_authorities[authority];
    static uint8_t record[FLASHSTORE_MAX_RECORD_BYTES];
    if (real->read(real->context, store_names[role], record, &(size_t){0}, &(uint64_t){0}) ==
        FLASHSTORE_NOT_FOUND)
        return NULL;
    flashstore_options options = site_options(where, role, authority, FLASHSTORE_OPEN_READ_ONLY);
    flashstore *store;
    return succeeds(flashstore_open(store_names[role], &options, &store)) ? store : NULL;
}

static store_facts store_facts_of(const site *where, store_role store, authority_role authority)
{
    flashstore *opened = open_to_read(where, store, authority);
    store_facts found = look_into(opened);
    flashstore_close(opened);
    return found;
}

static uint8_t kv_pages_in(flashstore *store)
{
    uint8_t blocks[KV_PAGES * KV_PAGE_BYTES], done;
    kv_engine engine = {.memory = host_subject(), .blocks = (uintptr_t)blocks};
    assert_ok(kv_engine_open(&engine, store));
    succeeds(kv_engine_get(&engine, ALL_KV_PAGES, &done));
    flashstore_kv_close(engine.cache);
    return done;
}

facts facts_of(const site *where, bool with_kv)
{
    facts found = {0};
    flashstore *away = open_to_read(where, ORIGINAL, AWAY);
    flashstore_store_info about = {0};
    if (away)
        assert_ok(flashstore_stat(away, &about));
    found.is_owned_away = away && !about.key_is_imported;
    flashstore *owner = found.is_owned_away ? away : open_to_read(where, ORIGINAL, HOME);
    found.stores[ORIGINAL] = look_into(owner);
    found.kv_pages = owner && with_kv ? kv_pages_in(owner) : 0;
    if (about.key_is_imported) {
        store_facts imported = look_into(away);
        found.is_imported = memcmp(&imported, &found.stores[ORIGINAL], sizeof imported) == 0;
        flashstore_close(away);
    }
    flashstore_close(owner);
    found.stores[REPLICA] = store_facts_of(where, REPLICA, HOME);
    found.stores[UNRELATED] = store_facts_of(where, UNRELATED, HOME);
    return found;
}

bool facts_equal(const facts *a, const facts *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

bool facts_are_between(const facts *found, const facts *before, const facts *after)
{
    const uint8_t *bits = (const void *)found, *first = (const void *)before,
                  *last = (const void *)after;
    for (size_t i = 0; i < sizeof *found; i++)
        if ((bits[i] ^ first[i]) & (bits[i] ^ last[i]))
            return false;
    return true;
}

void facts_print(const char *title, const facts *self)
{
    print_error("%s: KV pages %02x%s%s\n", title, self->kv_pages,
                self->is_owned_away ? ", owned away" : "", self->is_imported ? ", imported" : "");
    for (size_t i = 0; i < STORE_COUNT; i++) {
        const store_facts *store = &self->stores[i];
        if (!store->opens)
            continue;
        print_error("  %s: %s, keys %x", store_names[i], store->verifies ? "whole" : "damaged",
                    store->keys);
        for (size_t j = 0; j < LINEAGE_COUNT; j++)
            print_error(", %s %x of %x", lineage_names[j], store->restored[j], store->listed[j]);
        print_error("\n");
    }
    if (*last_refusal)
        print_error("  the last refusal: %s\n", last_refusal);
    *last_refusal = '\0';
}
