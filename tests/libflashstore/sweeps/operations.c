#include "tests/libflashstore/sweeps/operations.h"

#include <sched.h>

#include "support/array.h"
#include "tests/libflashstore/sweeps/sample.h"
#include "tests/libflashstore/sweeps/trials.h"

/* The original's, from before the operation. */
static char *exported_key;

static flashstore_status open_original(scene *self)
{
    return scene_open_store(self, ORIGINAL);
}

static void add_generation(store_facts *store, lineage_role lineage)
{
    uint8_t next = 1;
    while (next <= store->listed[lineage])
        next *= 2;
    store->listed[lineage] |= next;
    store->restored[lineage] |= next;
}

static flashstore_status create(scene *self)
{
    TRY(open_original(self));
    TRY(scene_open_store(self, REPLICA));
    TRY(scene_open_cache(self));
    TRY(kv_engine_put(&self->kv, 1));
    return flashstore_kv_flush(self->kv.cache, -1);
}

static void created(facts *changed)
{
    changed->stores[ORIGINAL] = changed->stores[REPLICA] = (store_facts){1, 1, .keys = 1};
    changed->kv_pages = 1;
}

static flashstore_status look_around(scene *self)
{
    TRY(open_original(self));
    flashstore *store = self->stores[ORIGINAL];
    TRY(flashstore_stat(store, &(flashstore_store_info){0}));
    TRY(flashstore_usage(store, &(uint64_t){0}, &(uint64_t){0}));
    flashstore_listing *listing;
    TRY(flashstore_list(store, NULL, &listing));
    size_t count = flashstore_listing_count(listing);
    flashstore_listing_close(listing);
    require(count == 5);
    flashstore *other;
    TRY(flashstore_open("memory://", &(flashstore_options){.threads = 1}, &other));
    flashstore_close(other);
    return FLASHSTORE_OK;
}

static flashstore_status restore(scene *self)
{
    uint8_t expected[DATA_BYTES];
    uint64_t version = new_versions[MODEL] - 1;
    data_fill(expected, MODEL, version, 0);
    TRY(scene_open_lineage(self, MODEL, 0));
    memory_guard(self->memory, self->regions[0], DATA_BYTES);
    flashstore_status status = flashstore_restore(self->lineages[MODEL][0], version, NULL);
    memory_check(self->memory, self->regions[0], expected, DATA_BYTES, status == FLASHSTORE_OK);
    TRY(status);
    const void *step;
    assert_ok(flashstore_blob_get(self->lineages[MODEL][0], "step", &step, &(size_t){0}));
    require(memcmp(step, &version, sizeof version) == 0);
    return FLASHSTORE_OK;
}

static flashstore_status read_ciphertext(scene *self)
{
    uint8_t expected[DATA_BYTES];
    data_fill(expected, CIPHERTEXT, 2, 0);
    flashstore_snapshot *snapshot;
    TRY(flashstore_snapshot_open(self->stores[ORIGINAL], lineage_names[CIPHERTEXT], 2, &snapshot));
    const size_t start = 5, size = DATA_BYTES - 2 * start;
    memory_guard(self->memory, self->regions[0], size);
    flashstore_status status = flashstore_snapshot_read(snapshot, "data", start,
                                                        (void *)(uintptr_t)self->regions[0], size);
    flashstore_snapshot_close(snapshot);
    memory_check(self->memory, self->regions[0], expected + start, size, status == FLASHSTORE_OK);
    return status;
}

static flashstore_status save_model(scene *self)
{
    return scene_save(self, MODEL, new_versions[MODEL]);
}

static void model_saved(facts *changed)
{
    add_generation(&changed->stores[ORIGINAL], MODEL);
}

static void add_index(scene *self)
{
    sample_add_packs(self->where, 9);
    image *all = image_take(self->where);
    image_find(all, "index/");
    image_free(all);
}

/* A simulation: only the record goes back. tests/promises migrates a store that 0.1 wrote. */
static void lower_format(scene *self)
{
    enum {
        VERSION_AT = 8
    };
    static uint8_t record[FLASHSTORE_MAX_RECORD_BYTES];
    const flashstore_authority *home = &self->where->real_authorities[HOME];
    size_t size;
    uint64_t version;
    assert_ok(home->read(home->context, store_names[ORIGINAL], record, &size, &version));
    record[VERSION_AT] = 1;
    assert_ok(home->swap(home->context, store_names[ORIGINAL], version, record, size));
}

static flashstore_status restore_with_bitmap(scene *self)
{
    self->tracking = FLASHSTORE_TRACK_BITMAP;
    return restore(self);
}

static flashstore_status restore_with_marks(scene *self)
{
    self->tracking = FLASHSTORE_TRACK_MARKS;
    return restore(self);
}

static flashstore_status checkpoint(scene *self)
{
    flashstore_checkpoint *taking;
    TRY(scene_compute(self, MODEL, new_versions[MODEL] + 1, 0));
    TRY(flashstore_checkpoint_begin(self->lineages[MODEL][0], NULL, &taking));
    while (!flashstore_checkpoint_ready(taking))
        sched_yield();
    flashstore_status status = scene_compute(self, MODEL, new_versions[MODEL], 0);
    if (status != FLASHSTORE_OK) {
        flashstore_checkpoint_abort(taking);
        return status;
    }
    TRY(flashstore_checkpoint_cut(taking, NULL));
    return flashstore_checkpoint_commit(taking, NULL);
}

static flashstore_status restore_and_keep_one(scene *self)
{
    TRY(scene_open_lineage(self, MODEL, 0));
    TRY(flashstore_restore(self->lineages[MODEL][0], FLASHSTORE_LATEST, NULL));
    return flashstore_lineage_retain(self->lineages[MODEL][0],
                                     &(flashstore_retention){.keep_last = 1});
}

static void model_replaced(facts *changed)
{
    store_facts *store = &changed->stores[ORIGINAL];
    uint8_t before = store->listed[MODEL];
    add_generation(store, MODEL);
    store->restored[MODEL] = store->listed[MODEL] ^= before;
}

/* The space is freed in the background, for which the close waits. */
static flashstore_status checkpoint_and_close(scene *self)
{
    TRY(checkpoint(self));
    scene_close_handles(self);
    return FLASHSTORE_OK;
}

static flashstore_status restore_engine(scene *self)
{
    TRY(scene_open_lineage(self, CIPHERTEXT, 0));
    return flashstore_restore(self->lineages[CIPHERTEXT][0], 2, NULL);
}

static flashstore_status save_engine(scene *self)
{
    return scene_save(self, CIPHERTEXT, new_versions[CIPHERTEXT]);
}

static void engine_saved(facts *changed)
{
    add_generation(&changed->stores[ORIGINAL], CIPHERTEXT);
}

static flashstore_status save_group(scene *self)
{
    return scene_save(self, GROUP, new_versions[GROUP]);
}

static void group_saved(facts *changed)
{
    changed->stores[ORIGINAL].listed[GROUP] = changed->stores[ORIGINAL].restored[GROUP] = 0x3;
}

static flashstore_status forget(scene *self)
{
    flashstore_listing *forgotten;
    TRY(flashstore_retain(self->stores[ORIGINAL], lineage_names[MODEL],
                          &(flashstore_retention){.keep_last = 1}, &forgotten));
    flashstore_listing_close(forgotten);
    return FLASHSTORE_OK;
}

static void forgotten(facts *changed)
{
    changed->stores[ORIGINAL].listed[MODEL] = changed->stores[ORIGINAL].restored[MODEL] = 0x4;
}

static flashstore_status collect(scene *self)
{
    return flashstore_gc(self->stores[ORIGINAL], &(flashstore_gc_options){.now = true}, NULL);
}

static flashstore_status verify(scene *self)
{
    return flashstore_verify(self->stores[ORIGINAL], NULL, NULL);
}

static flashstore_status scrub(scene *self)
{
    flashstore_options options =
        site_options(self->where, ORIGINAL, HOME, FLASHSTORE_OPEN_READ_ONLY);
    return flashstore_scrub(store_names[ORIGINAL], &options, NULL, NULL);
}

/* A page that only the forgotten snapshot has, among others that are in use; and a catalog. */
static void damage(scene *self)
{
    image *all = image_take(self->where);
    const image_object *pack = image_find(all, "packs/"), *catalog = image_find(all, "catalogs/");
    for (size_t i = 0; i < all->count; i++)
        if (strncmp(all->objects[i].name.text, "catalogs/", strlen("catalogs/")) == 0)
            catalog = &all->objects[i];
    pack->bytes[0] ^= 1;
    catalog->bytes[0] ^= 1;
    site_set_object(self->where, pack);
    site_set_object(self->where, catalog);
    image_free(all);
}

static flashstore_status find_damage(scene *self)
{
    flashstore_status status = verify(self);
    require(status != FLASHSTORE_OK);
    return status == FLASHSTORE_DAMAGED ? FLASHSTORE_OK : status;
}

static void delete_all(const site *where, const image *all, const char *prefix)
{
    for (size_t i = 0; i < all->count; i++)
        if (strncmp(all->objects[i].name.text, prefix, strlen(prefix)) == 0)
            site_set_object(where, &(image_object){.name = all->objects[i].name});
}

/* The packs that gc wrote are lost, and those that it deleted have turned up again. */
static void lose_packs(scene *self)
{
    image *earlier = image_take(self->where);
    assert_ok(open_original(self));
    assert_ok(collect(self));
    image *later = image_take(self->where);
    delete_all(self->where, later, "packs/");
    for (size_t i = 0; i < earlier->count; i++)
        site_set_object(self->where, &earlier->objects[i]);
    image_free(earlier);
    image_free(later);
}

static flashstore_status repair(scene *self)
{
    return flashstore_repair(self->stores[ORIGINAL], NULL, NULL);
}

static void repaired(facts *changed)
{
    changed->stores[ORIGINAL] = sample_facts().stores[ORIGINAL];
}

static flashstore_status copy(scene *self, store_role to, lineage_role lineage, uint64_t generation)
{
    return flashstore_copy(self->stores[ORIGINAL], self->stores[to], lineage_names[lineage],
                           generation, NULL, NULL);
}

static flashstore_status open_replica(scene *self)
{
    return scene_open_store(self, REPLICA);
}

static void make_replica(scene *self)
{
    assert_ok(open_replica(self));
}

static flashstore_status copy_group(scene *self)
{
    return copy(self, REPLICA, GROUP, 1);
}

static void group_copied(facts *changed)
{
    changed->stores[REPLICA].listed[GROUP] = changed->stores[REPLICA].restored[GROUP] = 0x1;
}

static flashstore_status open_unrelated(scene *self)
{
    TRY(open_original(self));
    return scene_open_store(self, UNRELATED);
}

static void copy_earlier_model(scene *self)
{
    assert_ok(open_unrelated(self));
    assert_ok(copy(self, UNRELATED, MODEL, 2));
}

static flashstore_status copy_model(scene *self)
{
    return copy(self, UNRELATED, MODEL, 3);
}

static void model_copied(facts *changed)
{
    changed->stores[UNRELATED].listed[MODEL] = changed->stores[UNRELATED].restored[MODEL] = 0x6;
}

static flashstore_status follow(scene *self)
{
    flashstore_follower *follower;
    TRY(flashstore_follow(self->stores[ORIGINAL], self->stores[REPLICA],
                          &(flashstore_follow_options){.lineage = lineage_names[CIPHERTEXT]},
                          &follower));
    flashstore_status status = flashstore_follower_wait(follower, NULL, 0, -1);
    flashstore_follower_close(follower);
    return status;
}

static void followed(facts *changed)
{
    changed->stores[REPLICA].listed[CIPHERTEXT] = changed->stores[REPLICA].restored[CIPHERTEXT] =
        0x3;
}

static flashstore_status open_to_encode(scene *self)
{
    self->encoding = (flashstore_encoding){.compress = true, .deltas = true};
    return open_original(self);
}

/* Only a delta then needs one of the forgotten snapshots' pages. */
static void add_encoded(scene *self)
{
    assert_ok(open_to_encode(self));
    assert_ok(save_model(self));
    flashstore_encoded_usage usage = {0};
    assert_ok(flashstore_usage_encoded(self->stores[ORIGINAL], &usage));
    require(usage.compressed_pages == 1 && usage.delta_pages == 1);
    for (uint64_t generation = 2; generation < new_versions[MODEL]; generation++)
        assert_ok(
            flashstore_forget(self->stores[ORIGINAL], lineage_names[MODEL], generation, NULL));
}

static bool note_pause(void *has_paused)
{
    return *(bool *)has_paused = true;
}

static flashstore_status update(scene *self)
{
    uint8_t expected[DATA_BYTES];
    bool has_paused = false;
    TRY(scene_open_lineage(self, MODEL, 0));
    memory_guard(self->memory, self->regions[0], DATA_BYTES);
    flashstore_status status = flashstore_restore(
        self->lineages[MODEL][0], FLASHSTORE_LATEST,
        &(flashstore_restore_options){.before_writing = note_pause, .context = &has_paused});
    data_fill(expected, MODEL, new_versions[MODEL], 0);
    if (!has_paused)
        memset(expected, GUARD, sizeof expected);
    memory_check(self->memory, self->regions[0], expected, DATA_BYTES, status == FLASHSTORE_OK);
    return status;
}

static void add_encoded_and_replica(scene *self)
{
    add_encoded(self);
    make_replica(self);
}

static flashstore_status copy_encoded(scene *self)
{
    return copy(self, REPLICA, MODEL, new_versions[MODEL]);
}

static void encoded_copied(facts *changed)
{
    changed->stores[REPLICA].listed[MODEL] = changed->stores[REPLICA].restored[MODEL] = 0x8;
}

static flashstore_status rotate(scene *self)
{
    return flashstore_key_rotate(self->stores[ORIGINAL]);
}

static void rotated(facts *changed)
{
    changed->stores[ORIGINAL].keys = (uint8_t)(changed->stores[ORIGINAL].keys << 1 | 1);
    changed->kv_pages = 0;
}

static flashstore_status export_and_import(scene *self)
{
    char *key;
    TRY(flashstore_key_export(self->stores[ORIGINAL], &key));
    flashstore_options options = site_options(self->where, ORIGINAL, AWAY, 0);
    flashstore_status status = flashstore_key_import(store_names[ORIGINAL], &options, key);
    flashstore_key_free(key);
    return status;
}

static void imported(facts *changed)
{
    changed->is_imported = true;
}

static void export_key(scene *self)
{
    flashstore_key_free(exported_key);
    assert_ok(open_original(self));
    assert_ok(flashstore_key_export(self->stores[ORIGINAL], &exported_key));
}

static flashstore_status take_over(scene *self)
{
    flashstore_options options = site_options(self->where, ORIGINAL, AWAY, 0);
    return flashstore_take_over(store_names[ORIGINAL], &options,
                                &(flashstore_takeover_options){.key = exported_key}, NULL);
}

static void owned_away(facts *changed)
{
    changed->is_owned_away = true;
}

static void wipe_a_cache(scene *self)
{
    assert_ok(open_original(self));
    image *all = image_take(self->where);
    delete_all(self->where, all, "");
    image_free(all);
}

static void lose_catalogs(scene *self)
{
    image *all = image_take(self->where);
    delete_all(self->where, all, "catalogs/");
    image_free(all);
}

static flashstore_status salvage(scene *self)
{
    flashstore_options options = site_options(self->where, ORIGINAL, HOME, 0);
    return flashstore_take_over(store_names[ORIGINAL], &options,
                                &(flashstore_takeover_options){.force = true}, NULL);
}

/* A snapshot for each of the seven manifests. */
static void salvaged(facts *changed)
{
    *changed = sample_facts();
    changed->stores[ORIGINAL] =
        (store_facts){1, 1, .keys = 0x3, .listed[RECOVERED] = 0x7f, .restored[RECOVERED] = 0x7f};
}

static flashstore_status move_keys(scene *self)
{
    flashstore_options options = site_options(self->where, ORIGINAL, HOME, 0);
    return flashstore_key_move(
        store_names[ORIGINAL], &options,
        &(flashstore_move_options){.authority = "away",
                                   .custom_authority = &self->where->authorities[AWAY]});
}

static flashstore_status kv_put(scene *self)
{
    TRY(kv_engine_put(&self->kv, ALL_KV_PAGES & ~SAMPLE_KV_PAGES));
    return flashstore_kv_flush(self->kv.cache, -1);
}

static void kv_filled(facts *changed)
{
    changed->kv_pages = ALL_KV_PAGES;
}

/* A flush looks again at what the open could not read. */
static flashstore_status kv_get(scene *self)
{
    TRY(self->kv.cache ? flashstore_kv_flush(self->kv.cache, -1) : scene_open_cache(self));
    flashstore_kv_batch batch = kv_engine_batch(&self->kv, SAMPLE_KV_PAGES);
    flashstore_kv_pins *pins;
    TRY(flashstore_kv_lookup(self->kv.cache, &batch, FLASHSTORE_KV_EACH, &(size_t){0}, &pins));
    flashstore_status status = kv_engine_get(&self->kv, SAMPLE_KV_PAGES, &(uint8_t){0});
    flashstore_kv_release(pins);
    return status;
}

static flashstore_status kv_remove(scene *self)
{
    flashstore_kv_batch batch = kv_engine_batch(&self->kv, 0x2);
    TRY(flashstore_kv_remove(self->kv.cache, &batch));
    return flashstore_kv_flush(self->kv.cache, -1);
}

static void kv_removed(facts *changed)
{
    changed->kv_pages &= (uint8_t)~0x2;
}

static flashstore_status kv_clear(scene *self)
{
    TRY(flashstore_kv_clear(self->kv.cache));
    return flashstore_kv_flush(self->kv.cache, -1);
}

static void kv_cleared(facts *changed)
{
    changed->kv_pages = 0;
}

const operation operations[] = {
    {"create", NULL, NULL, create, created, .starts_empty = true, .is_gradual = true},
    {"start a wiped cache", wipe_a_cache, NULL, create, created, .starts_empty = true,
     .is_gradual = true},
    {"open", .run = look_around},
    {"restore", NULL, open_original, restore, .uses_memory = true},
    {"read ciphertext", NULL, open_original, read_ciphertext, .uses_memory = true},
    {"save", NULL, open_original, save_model, model_saved, .uses_memory = true},
    {"save and index", add_index, open_original, save_model, .effect = model_saved},
    {"save and migrate", lower_format, open_original, save_model, .effect = model_saved},
    {"save a delta", NULL, restore_with_bitmap, save_model, model_saved, .uses_memory = true},
    {"checkpoint", NULL, restore_with_marks, checkpoint, model_saved, .uses_memory = true},
    {"save and free", NULL, restore_and_keep_one, save_model, model_replaced, .uses_memory = false},
    {"checkpoint and free", NULL, restore_and_keep_one, checkpoint_and_close,
     .effect = model_replaced},
    {"save ciphertext", NULL, restore_engine, save_engine, engine_saved, .uses_memory = false},
    {"group commit", NULL, open_original, save_group, group_saved, .uses_memory = false},
    {"forget", NULL, open_original, forget, forgotten, .uses_memory = false},
    {"gc", NULL, open_original, .run = collect},
    {"gc of an index", add_index, open_original, .run = collect},
    {"verify", NULL, open_original, .run = verify},
    {"scrub", .run = scrub},
    {"record damage", damage, open_original, find_damage, .uses_memory = false},
    {"repair", damage, open_original, repair, repaired, .is_gradual = true,
     .counts_on_deletes = true},
    {"repair from strays", lose_packs, open_original, repair, repaired, .is_gradual = true},
    {"copy unopened", make_replica, open_replica, copy_group, group_copied, .uses_memory = false},
    {"copy resealed", copy_earlier_model, open_unrelated, copy_model, .effect = model_copied},
    {"follow", make_replica, open_replica, follow, followed, .is_gradual = true},
    {"encoded save", NULL, open_to_encode, save_model, model_saved, .uses_memory = true},
    {"encoded update", add_encoded, open_original, update, .uses_memory = true},
    {"encoded gc", add_encoded, open_original, .run = collect},
    {"encoded copy", add_encoded_and_replica, open_replica, copy_encoded, .effect = encoded_copied},
    {"rotate", NULL, open_original, rotate, .effect = rotated},
    {"export and import", NULL, open_original, export_and_import, .effect = imported},
    {"take over", export_key, NULL, take_over, .effect = owned_away},
    {"salvage", lose_catalogs, NULL, salvage, .effect = salvaged},
    {"move keys", NULL, NULL, move_keys, owned_away, .is_gradual = true, .locks_out = true},
    {"KV put", NULL, scene_open_cache, kv_put, kv_filled, .uses_memory = true, .is_gradual = true,
     .is_only_a_cache = true},
    {"KV get", NULL, open_original, kv_get, .uses_memory = true, .is_only_a_cache = true},
    {"KV remove", NULL, scene_open_cache, kv_remove, kv_removed, .is_gradual = true,
     .counts_on_deletes = true, .is_only_a_cache = true},
    {"KV clear", NULL, scene_open_cache, kv_clear, kv_cleared, .is_gradual = true},
};

const size_t operation_count = COUNT_OF(operations);

const operation *operation_named(const char *name)
{
    const operation *found = operations;
    while (strcmp(found->name, name) != 0)
        require(++found < operations + operation_count);
    return found;
}

image *operation_arrange(const operation *self, facts *found)
{
    site where;
    site_open(&where, NULL);
    if (!self->starts_empty)
        sample_make(&where);
    if (self->arrange) {
        scene arranger;
        scene_begin(&arranger, &where, host_subject());
        self->arrange(&arranger);
        scene_end(&arranger);
    }
    *found = facts_of(&where, true);
    facts sample = sample_facts(), after = operation_effect(self, found);
    require(self->starts_empty || self->arrange || facts_equal(found, &sample));
    require(!self->effect || !facts_equal(found, &after));
    image *start = image_take(&where);
    site_close(&where);
    return start;
}

facts operation_effect(const operation *self, const facts *before)
{
    facts after = *before;
    if (self->effect)
        self->effect(&after);
    return after;
}

facts operation_find_facts(const operation *self, const site *where, const facts *at_first)
{
    bool with_kv = is_thorough() || operation_effect(self, at_first).kv_pages != at_first->kv_pages;
    facts found = facts_of(where, with_kv);
    if (!with_kv && found.stores[ORIGINAL].opens)
        found.kv_pages = at_first->kv_pages;
    return found;
}

bool operation_allows(const operation *self, flashstore_status status, const facts *before,
                      const facts *found)
{
    facts after = operation_effect(self, before);
    if (status == FLASHSTORE_OK)
        return facts_equal(found, &after);
    if (self->is_gradual)
        return facts_are_between(found, before, &after) ||
               (self->locks_out && facts_equal(found, &(facts){0}));
    return facts_equal(found, before) ||
           (status == FLASHSTORE_OUTCOME_UNKNOWN && facts_equal(found, &after));
}

void operation_check(const operation *self, flashstore_status status, const facts *before,
                     const facts *found)
{
    if (operation_allows(self, status, before, found))
        return;
    facts after = operation_effect(self, before);
    print_error("it ended as %s\n", flashstore_status_name(status));
    facts_print("found", found);
    facts_print("before", before);
    facts_print("on a success", &after);
    fail_now("wrong facts", __FILE__, __LINE__);
}
