/* Retention frees the space, beside neighbours and readers, and so does a writer that lacks room.
 */
#include <flashstore/encoding.h>
#include <flashstore/label.h>
#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "libflashstore/pipeline/transfer.h"
#include "tests/libflashstore/upkeep_fixture.h"

static const size_t size = 2 * MIB;
static const uint64_t overhead = 192 * KIB; /* the reserve, and some metadata */

/* A disk of a given size under the fixture's folder. It takes one put at a time. */
static struct {
    pthread_mutex_t lock;
    uint64_t capacity, used, peak;
} disk = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int add_file(const char *path, const struct stat *about, int type)
{
    (void)path;
    disk.used += type == FTW_F ? (uint64_t)about->st_size : 0;
    return 0;
}

static void put_on_disk(void *context, flashstore_request *request)
{
    fixture *test = context;
    pthread_mutex_lock(&disk.lock);
    disk.used = 0;
    ftw(test->path, add_file, 4);
    for (size_t i = 0; i < request->piece_count; i++)
        disk.used += request->pieces[i].size;
    transfer put = {.request = {.pieces = request->pieces, .piece_count = request->piece_count}};
    snprintf(put.name.text, sizeof put.name.text, "%s", request->name);
    flashstore_status status = disk.used > disk.capacity
                                   ? FLASHSTORE_NO_SPACE
                                   : storage_run(&test->real_storage, test->real_storage.put, &put);
    if (status == FLASHSTORE_OK && disk.used > disk.peak)
        disk.peak = disk.used;
    pthread_mutex_unlock(&disk.lock);
    request->done(request, status, "the disk is full");
}

static void use_disk(fixture *test, uint64_t capacity)
{
    disk.capacity = capacity;
    disk.peak = 0;
    test->storage.put = put_on_disk;
}

static flashstore_lineage *open_keeping(fixture *test, const char *name, uint64_t keep_last,
                                        void *data, size_t bytes)
{
    flashstore_lineage *lineage = open_lineage(test, name);
    add_region(lineage, "data", data, bytes);
    assert_ok(flashstore_lineage_retain(lineage, &(flashstore_retention){.keep_last = keep_last}));
    return lineage;
}

static void save_once(fixture *test, const char *name, uint64_t keep_last, void *data)
{
    flashstore_lineage *lineage = open_keeping(test, name, keep_last, data, size);
    save(lineage);
    flashstore_lineage_close(lineage);
}

static flashstore_status take_checkpoint(flashstore_lineage *lineage)
{
    return flashstore_checkpoint_commit(cut_and_wait(lineage), NULL);
}

static void change_share(uint8_t *data, size_t bytes, unsigned percent, uint64_t *seed)
{
    for (size_t offset = 0; offset < bytes; offset += PAGE)
        if (seeded_below(seed, 100) < percent)
            seeded_fill(data + offset, PAGE, seeded_next(seed));
}

static void keeping_n_snapshots_never_takes_more_than_n_plus_two_states(void **state)
{
    fixture *test = *state;
    const unsigned percents[] = {100, 60, 25, 5};
    for (uint64_t round = 0, seed = 1; round < REPEATS(12, 4); round++) {
        uint64_t keep = 1 + round / 3 % 3, way = round % 3;
        uint8_t *data = seeded_bytes(size, round);
        use_disk(test, UINT64_MAX);
        flashstore_lineage *lineage = open_keeping(test, "run", keep, data, size);
        for (int step = 0; step < 30; step++) {
            change_share(data, size, percents[round % 4], &seed);
            if (way == 0)
                save(lineage);
            else if (way == 1)
                assert_ok(take_checkpoint(lineage));
            else
                save_once(test, "run", keep, data);
        }
        flashstore_lineage_close(lineage);
        assert_in_range(disk.peak, size, (keep + 2) * size + overhead);
        assert_in_range(count_files(test, "manifests"), keep, 30);
        assert_in_range(count_files(test, "catalogs"), 2, 12);
        assert_int_equal(count_files(test, "notes"), 0);
        assert_ok(restore_data(test, "run", 30, data, size));
        assert_verifies(test);
        free(data);
        start_afresh(test);
    }
}

static void groups_copies_and_retain_free_their_space_too(void **state)
{
    fixture *test = *state;
    uint8_t *data = malloc(2 * size);
    require(data);
    const flashstore_retention one = {.keep_last = 1};
    flashstore *store = open_store(test), *source;
    assert_ok(flashstore_open("memory://", NULL, &source));
    flashstore_lineage *ranks[2], *original;
    assert_ok(flashstore_lineage_open(source, "copied", &original));
    add_region(original, "data", data, size);
    for (uint32_t rank = 0; rank < 2; rank++) {
        assert_ok(flashstore_lineage_open_rank(store, "group", rank, 2, &ranks[rank]));
        add_region(ranks[rank], "data", data + rank * size, size);
    }
    for (uint64_t step = 0; step < 4; step++) {
        flashstore_part parts[2];
        seeded_fill(data, 2 * size, step);
        for (int rank = 0; rank < 2; rank++)
            assert_ok(flashstore_save_part(ranks[rank], NULL, &parts[rank]));
        assert_ok(flashstore_group_commit(store, "group", parts, 2, &one, NULL));
    }
    flashstore_lineage_close(ranks[0]);
    flashstore_lineage_close(ranks[1]);
    flashstore_close(store);
    assert_int_equal(count_files(test, "packs"), 2);

    store = open_store(test);
    for (uint64_t step = 4; step < 8; step++) {
        seeded_fill(data, size, step);
        assert_ok(flashstore_copy(source, store, "copied", save(original),
                                  &(flashstore_copy_options){.retention = &one}, NULL));
    }
    assert_int_equal(count_files(test, "packs"), 3);
    for (uint64_t step = 8; step < 12; step++) {
        seeded_fill(data, size, step);
        save_data(test, "plain", data, size);
    }
    assert_ok(flashstore_retain(store, "plain", &one, NULL));
    assert_int_equal(count_files(test, "packs"), 4);
    assert_verifies(test);
    flashstore_lineage_close(original);
    flashstore_close(source);
    flashstore_close(store);
    free(data);
}

static long reads_of_ten_saves(fixture *test, const char *name)
{
    uint8_t *data = seeded_bytes(4 * PAGE, (uint8_t)*name);
    flashstore_lineage *lineage = open_keeping(test, name, 2, data, 4 * PAGE);
    for (uint64_t step = 0; step < 15; step++) {
        if (step == 5)
            test->reads = 0;
        change_pages(data, 4 * PAGE, 1, step + (uint64_t)*name * 100);
        save(lineage);
    }
    flashstore_lineage_close(lineage);
    free(data);
    return test->reads;
}

static void freeing_costs_a_running_writer_the_same_beside_a_long_history(void **state)
{
    fixture *test = *state;
    long alone = reads_of_ten_saves(test, "a");
    uint64_t value = 0;
    flashstore_lineage *history = open_keeping(test, "history", 0, &value, sizeof value);
    while (++value <= 300)
        save(history);
    flashstore_lineage_close(history);
    assert_in_range(reads_of_ten_saves(test, "b"), 1, alone + 60);
}

static long reads_of_saves_that_keep_many(fixture *test, const char *name, bool pins)
{
    uint64_t value = (uint64_t)*name << 32;
    flashstore *store = open_store(test);
    flashstore_lineage *lineage = open_keeping(test, name, 30, &value, sizeof value);
    for (int step = 0; step < 45; step++, value++) {
        if (step == 35)
            test->reads = 0;
        save(lineage);
        if (step == 0 && pins)
            assert_ok(flashstore_pin(store, name, 1, true));
    }
    flashstore_lineage_close(lineage);
    flashstore_close(store);
    return test->reads;
}

static void an_old_pinned_snapshot_does_not_make_each_save_read_all_that_are_kept(void **state)
{
    long unpinned = reads_of_saves_that_keep_many(*state, "a", false);
    assert_in_range(reads_of_saves_that_keep_many(*state, "b", true), 1, unpinned + 60);
}

/* Lineages that take their pages from a small stock, so that they share, lose and revive them. */
enum {
    WRITERS = 3,
    MOST_PAGES = 12,
    STEPS = 150
};

typedef struct writer {
    flashstore_lineage *lineage;
    uint8_t *data;
    size_t bytes;
    uint64_t generation;
    uint8_t contents[STEPS + 1]
                    [MOST_PAGES + 1]; /* of each generation: a count, and the stock's pages */
} writer;

static void fill_from_stock(uint8_t *data, const uint8_t *contents)
{
    for (size_t page = 0; page < *contents; page++) {
        seeded_fill(data + page * PAGE, PAGE, contents[1 + page]);
        if (contents[1 + page] == 0)
            memset(data + page * PAGE, 0, PAGE);
    }
}

static void take_step(fixture *test, writer *self, const char *name, uint64_t *seed)
{
    if (!self->lineage || seeded_below(seed, 12) == 0) {
        flashstore_lineage_close(self->lineage);
        self->lineage = open_keeping(test, name, 1 + seeded_below(seed, 4), self->data, 0);
    }
    uint8_t *next = self->contents[++self->generation];
    memcpy(next, self->contents[self->generation - 1], sizeof *self->contents);
    if (*next == 0 || seeded_below(seed, 6) == 0)
        *next = (uint8_t)(1 + seeded_below(seed, MOST_PAGES));
    for (uint64_t changes = seeded_below(seed, 6); changes > 0; changes--)
        next[1 + seeded_below(seed, MOST_PAGES)] = (uint8_t)seeded_below(seed, 48);
    fill_from_stock(self->data, next);
    assert_ok(flashstore_region_remove(self->lineage, "data"));
    add_region(self->lineage, "data", self->data, *next * PAGE);
    save(self->lineage);
}

static void assert_all_restore(flashstore *store, writer *writers, uint8_t *expected)
{
    flashstore_listing *listing;
    assert_ok(flashstore_list(store, NULL, &listing));
    const flashstore_snapshot_info *info;
    for (size_t i = 0; (info = flashstore_listing_at(listing, i)); i++) {
        const uint8_t *contents = writers[*info->lineage - 'a'].contents[info->generation];
        fill_from_stock(expected, contents);
        assert_region_holds(store, info->lineage, info->generation, "data", expected,
                            *contents * PAGE);
    }
    flashstore_listing_close(listing);
}

static void retention_takes_no_page_that_any_snapshot_uses_and_leaves_few(void **state)
{
    fixture *test = *state;
    writer *writers = calloc(WRITERS, sizeof *writers);
    uint8_t *pages = malloc((WRITERS + 1) * PAGE * MOST_PAGES);
    require(writers && pages);
    flashstore *store = open_store(test);
    for (uint64_t step = 0, seed = 7; step < STEPS; step++) {
        uint64_t chosen = seeded_below(&seed, WRITERS);
        writer *each = &writers[chosen];
        char name[] = {(char)('a' + chosen), '\0'};
        each->data = pages + (chosen + 1) * MOST_PAGES * PAGE;
        take_step(test, each, name, &seed);
        if (each->generation > 2 && seeded_below(&seed, 8) == 0)
            IGNORE(flashstore_forget(store, name, each->generation - seeded_below(&seed, 2), NULL));
        if (each->generation > 2 && seeded_below(&seed, 4) == 0)
            IGNORE(flashstore_pin(store, name, each->generation - seeded_below(&seed, 3),
                                  seeded_below(&seed, 2) == 0));
        if (seeded_below(&seed, 40) == 0)
            collect(test, true);
        assert_all_restore(store, writers, pages);
    }
    for (int i = 0; i < 4; i++)
        save(writers->lineage);
    uint64_t stored_bytes = bytes_in_storage(test);
    assert_in_range(stored_bytes, 1, collect(test, true).live_bytes * 3 / 2 + overhead);
    assert_verifies(test);
    for (int i = 0; i < WRITERS; i++)
        flashstore_lineage_close(writers[i].lineage);
    flashstore_close(store);
    free(pages);
    free(writers);
}

static void a_checkpoint_that_uses_a_neighbours_pages_outlasts_their_retention(void **state)
{
    fixture *test = *state;
    uint8_t *data = seeded_bytes(size, 1), *twin = seeded_bytes(size, 1);
    flashstore_lineage *busy = open_keeping(test, "busy", 1, data, size),
                       *slow = open_keeping(test, "slow", 1, twin, size);
    save(busy);
    flashstore_checkpoint *checkpoint = cut_and_wait(slow);
    for (uint64_t step = 2; step < 8; step++) {
        seeded_fill(data, size, step);
        save(busy);
    }
    assert_int_equal(count_files(test, "packs"), 2);
    assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    assert_int_equal(flashstore_lineage_stats(slow)->moved_bytes, 0);
    assert_ok(restore_data(test, "slow", 1, twin, size));

    /* And it does not depend on what has gone since it began. */
    assert_ok(flashstore_checkpoint_begin(slow, NULL, &checkpoint));
    wait_until_ready(checkpoint);
    memcpy(twin, data, size);
    seeded_fill(data, size, 9);
    save(busy);
    assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
    assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    assert_ok(restore_data(test, "slow", 2, twin, size));
    flashstore_lineage_close(busy);
    flashstore_lineage_close(slow);
    free(data);
    free(twin);
}

static void checkpoints_of_a_state_that_goes_back_and_forth_all_commit(void **state)
{
    fixture *test = *state;
    uint8_t *data = malloc(size);
    require(data);
    flashstore_lineage *lineage = open_keeping(test, "run", 1, data, size);
    for (uint64_t step = 0; step < 40; step++) {
        seeded_fill(data, size, step % 2);
        flashstore_checkpoint *checkpoint;
        assert_ok(flashstore_checkpoint_begin(lineage, NULL, &checkpoint));
        assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
        assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    }
    flashstore_lineage_close(lineage);
    assert_ok(restore_data(test, "run", 40, data, size));
    free(data);
}

/* A writer that replaces the newest snapshot whenever the reader's progress is reported. */
typedef struct overtaker {
    flashstore_lineage *lineage;
    uint8_t *data;
    uint64_t generation;
} overtaker;

static bool overtake(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    overtaker *self = context;
    if (done_bytes < total_bytes) {
        seeded_fill(self->data, size, ++self->generation);
        save(self->lineage);
    }
    return self->generation < 100;
}

static void a_reader_of_the_newest_ends_beside_a_writer_that_is_always_quicker(void **state)
{
    fixture *test = *state;
    uint8_t *restored = calloc(1, size), *expected = malloc(size);
    overtaker rival = {.data = malloc(size)};
    require(restored && expected && rival.data);
    rival.lineage = open_keeping(test, "run", 1, rival.data, size);
    overtake(&rival, 0, 1);
    flashstore *store = open_store(test);
    flashstore_snapshot *first;
    assert_ok(flashstore_snapshot_open(store, "run", FLASHSTORE_LATEST, &first));

    flashstore_lineage *reader = open_keeping(test, "run", 0, restored, size);
    assert_ok(
        flashstore_restore(reader, FLASHSTORE_LATEST,
                           &(flashstore_restore_options){.progress = overtake, .context = &rival}));
    uint64_t generation = flashstore_lineage_stats(reader)->generation;
    seeded_fill(expected, size, generation);
    assert_true(generation > 1 && memcmp(restored, expected, size) == 0);
    assert_int_equal(count_files(test, "notes"), 0);
    assert_fails(flashstore_snapshot_read(first, "data", 0, restored, size), FLASHSTORE_CONFLICT,
                 "open the newest again");
    flashstore_snapshot_close(first);
    flashstore_close(store);
    flashstore_lineage_close(reader);
    flashstore_lineage_close(rival.lineage);
    free(rival.data);
    free(expected);
    free(restored);
}

/* As a save that was killed leaves them. */
static void leave_strays(fixture *test, uint64_t seed)
{
    uint8_t *data = seeded_bytes(size, seed);
    flashstore_lineage *lineage = open_keeping(test, "dead", 0, data, size);
    assert_ok(flashstore_save_part(lineage, NULL, &(flashstore_part){0}));
    flashstore_lineage_close(lineage);
    free(data);
}

static void a_writer_that_lacks_room_frees_what_was_forgotten_and_then_strays(void **state)
{
    fixture *test = *state;
    uint8_t *data = malloc(size);
    require(data);
    for (uint64_t way = 0; way < 4; way++) {
        use_disk(test, 2 * size + overhead);
        seeded_fill(data, size, 1);
        save_data(test, "kept", data, size);
        if (way % 2) {
            leave_strays(test, 2);
        } else {
            seeded_fill(data, size, 2);
            forget(test, "old", save_data(test, "old", data, size));
        }
        seeded_fill(data, size, 3);
        flashstore_lineage *lineage = open_keeping(test, "run", 0, data, size);
        assert_ok(way < 2 ? flashstore_save(lineage, NULL, NULL) : take_checkpoint(lineage));
        assert_ok(restore_data(test, "run", 1, data, size));
        seeded_fill(data, size, 4);
        assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_NO_SPACE, "the disk is full");
        flashstore_lineage_close(lineage);
        assert_verifies(test);
        start_afresh(test);
    }
    free(data);
}

static void a_save_that_cannot_fit_does_not_take_a_neighbours_checkpoint(void **state)
{
    fixture *test = *state;
    uint8_t *data = seeded_bytes(2 * size, 1);
    use_disk(test, size + overhead);
    flashstore_lineage *neighbour = open_keeping(test, "neighbour", 1, data, size),
                       *greedy = open_keeping(test, "greedy", 1, data + size, size);
    flashstore_checkpoint *checkpoint = cut_and_wait(neighbour);
    assert_fails(flashstore_save(greedy, NULL, NULL), FLASHSTORE_NO_SPACE, "");
    assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    assert_ok(restore_data(test, "neighbour", 1, data, size));
    flashstore_lineage_close(greedy);
    flashstore_lineage_close(neighbour);
    free(data);
}

static void retention_goes_on_past_a_lost_pack_and_leaves_no_trace_of_it(void **state)
{
    fixture *test = *state;
    uint8_t *data = seeded_bytes(size, 1);
    save_once(test, "run", 2, data);
    shell(test, "rm store/packs/*");
    assert_fails(restore_data(test, "run", 1, data, size), FLASHSTORE_DAMAGED, "missing");
    for (uint64_t step = 2; step < 8; step++) {
        seeded_fill(data, size, step);
        save_once(test, "run", 2, data);
    }
    assert_int_equal(count_files(test, "packs"), 2);
    assert_int_equal(count_files(test, "notes"), 0);
    assert_verifies(test);
    free(data);
}

static void a_second_copy_of_a_page_stays_when_the_first_is_lost(void **state)
{
    fixture *test = *state;
    uint8_t *data = seeded_bytes(size, 1), counter = 1;
    flashstore_lineage *later = open_keeping(test, "later", 0, data, size),
                       *neighbour = open_keeping(test, "neighbour", 1, &counter, 1);
    flashstore_checkpoint *checkpoint = cut_and_wait(later);
    shell(test, "ls store/packs/* > hiding");
    save_data(test, "earlier", data, size);
    assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    save(neighbour);
    shell(test, "rm $(cat hiding)");
    counter++;
    save(neighbour);
    assert_ok(restore_data(test, "earlier", 1, data, size));
    assert_ok(restore_data(test, "later", 1, data, size));
    flashstore_lineage_close(neighbour);
    flashstore_lineage_close(later);
    free(data);
}

static void retention_goes_on_past_a_lost_manifest_and_spares_what_that_may_list(void **state)
{
    fixture *test = *state;
    uint8_t *data = seeded_bytes(size, 1), *harmed = seeded_bytes(size, 0);
    save_once(test, "harmed", 1, harmed);
    harmed[0]++;
    save_once(test, "harmed", 1, harmed);
    shell(test, "mkdir aside && mv $(ls store/manifests/* | tail -1) aside");
    for (uint64_t step = 1; step < 8; step++) {
        seeded_fill(data, size, step);
        save_once(test, "run", 1, data);
    }
    assert_in_range(count_files(test, "packs"), 3, 5);
    shell(test, "mv aside/* store/manifests");
    assert_ok(restore_data(test, "harmed", 2, harmed, size));
    collect(test, true);
    assert_in_range(bytes_in_storage(test), 2 * size, 2 * size + PAGE + overhead);
    assert_verifies(test);
    free(harmed);
    free(data);
}

static void what_precopy_stores_in_vain_does_not_add_up(void **state)
{
    fixture *test = *state;
    const uint64_t keep = 12;
    uint8_t *data = seeded_bytes(size, 1);
    use_disk(test, UINT64_MAX);
    flashstore_lineage *lineage = open_keeping(test, "run", keep, data, size);
    for (uint64_t step = 0, seed = 1; step < keep + 8; step++) {
        seeded_fill(data, size, step);
        flashstore_checkpoint *checkpoint;
        assert_ok(flashstore_checkpoint_begin(lineage, NULL, &checkpoint));
        wait_until_ready(checkpoint);
        change_pages(data, size, 4, seeded_next(&seed));
        assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
        assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    }
    flashstore_lineage_close(lineage);
    assert_in_range(disk.peak, size, (keep + 2) * size + overhead);
    assert_verifies(test);
    free(data);
}

static void a_group_that_was_killed_and_started_again_finds_room(void **state)
{
    fixture *test = *state;
    uint8_t *data = seeded_bytes(size, 1);
    use_disk(test, size + overhead);
    flashstore *store = open_store(test);
    flashstore_lineage *lives[2];
    for (int life = 0; life < 2; life++) {
        seeded_fill(data, size, (uint64_t)life);
        assert_ok(flashstore_lineage_open_rank(store, "group", 0, 2, &lives[life]));
        add_region(lives[life], "data", data, size);
        assert_ok(flashstore_save_part(lives[life], NULL, &(flashstore_part){0}));
    }
    flashstore_lineage_close(lives[0]);
    flashstore_lineage_close(lives[1]);
    flashstore_close(store);
    free(data);
}

/* The writer commits whenever the reader comes to a manifest. */
static struct {
    flashstore_storage inner;
    overtaker *rival;
} race;

static void read_after_rival(void *context, flashstore_request *request)
{
    if (strstr(request->name, "manifests/"))
        overtake(race.rival, 0, 1);
    race.inner.read(context, request);
}

static void a_reader_gets_past_the_manifests_of_a_quicker_writer(void **state)
{
    fixture *test = *state;
    uint8_t *restored = calloc(1, size);
    overtaker rival = {.data = malloc(size)};
    require(restored && rival.data);
    rival.lineage = open_keeping(test, "run", 1, rival.data, size);
    overtake(&rival, 0, 1);
    race.inner = test->storage;
    race.rival = &rival;
    test->storage.read = read_after_rival;
    flashstore *store = open_store(test), *target;
    flashstore_lineage *reader = open_keeping(test, "run", 0, restored, size);
    test->storage = race.inner;
    assert_ok(flashstore_restore(reader, FLASHSTORE_LATEST, NULL));
    assert_true(flashstore_lineage_stats(reader)->generation > 1);
    const uint64_t newest = rival.generation;
    assert_ok(flashstore_open("memory://", NULL, &target));
    flashstore_copy_result result = {0};
    assert_ok(flashstore_copy(store, target, "run", FLASHSTORE_LATEST, NULL, &result));
    assert_true(result.source_generation > newest);
    seeded_fill(rival.data, size, result.source_generation);
    assert_region_holds(target, "run", FLASHSTORE_LATEST, "data", rival.data, size);
    assert_int_equal(count_files(test, "notes"), 0);
    flashstore_close(target);
    flashstore_close(store);
    flashstore_lineage_close(reader);
    flashstore_lineage_close(rival.lineage);
    free(rival.data);
    free(restored);
}

static void on_tmpfs_a_save_writes_over_the_files_that_the_last_one_freed(void **state)
{
    fixture *test = *state;
    if (!storage_is("files"))
        skip();
    test->options.custom_storage = NULL;
    const size_t bytes = 5 * MIB;
    uint8_t *data = seeded_bytes(bytes, 1);
    flashstore *store = open_store(test);
    flashstore_lineage *lineage;
    assert_ok(flashstore_lineage_open(store, "model", &lineage));
    add_region(lineage, "data", data, bytes);
    assert_ok(flashstore_lineage_retain(lineage, &(flashstore_retention){.keep_last = 1}));
    for (uint64_t generation = 1; generation <= 5; generation++) {
        change_pages(data, bytes, 1, generation);
        save(lineage);
        assert_ok(restore_data(test, "model", generation, data, bytes));
        shell(test, "find store -type f -size +4M -printf '%%i\\n' >> inodes");
    }
    shell(test,
          "test $(sort -u inodes | wc -l) = 2 && test $(ls store/.flashstore-spares | wc -l) = 1");
    assert_verifies(test);
    assert_ok(flashstore_gc(store, NULL, NULL));
    shell(test, "test ! -e store/.flashstore-spares");

    change_pages(data, bytes, 1, 9);
    save(lineage);
    flashstore_lineage_close(lineage);
    flashstore_close(store);
    shell(test, "test ! -e store/.flashstore-spares");
    free(data);
}

static void a_large_step_of_deltas_has_freed_its_space_once_the_store_is_closed(void **state)
{
    fixture *test = *state;
    const size_t bytes = 256 * MIB, dropped_bytes = 64 * MIB;
    uint8_t *data = seeded_bytes(bytes + dropped_bytes, 1);
    flashstore_lineage *lineage = open_keeping(test, "model", 1, data, bytes);
    assert_ok(flashstore_lineage_encode(lineage, &(flashstore_encoding){.deltas = true}));
    add_region(lineage, "dropped", data + bytes, dropped_bytes);
    save(lineage);
    assert_ok(flashstore_region_remove(lineage, "dropped"));
    for (size_t at = 0; at < bytes; at += PAGE)
        data[at]++;
    save(lineage);
    flashstore_lineage_close(lineage);
    assert_in_range(bytes_in_storage(test), bytes, bytes + dropped_bytes / 2);
    assert_ok(restore_data(test, "model", 2, data, bytes));
    free(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(on_tmpfs_a_save_writes_over_the_files_that_the_last_one_freed),
        FIXTURE_TEST(keeping_n_snapshots_never_takes_more_than_n_plus_two_states),
        FIXTURE_TEST(groups_copies_and_retain_free_their_space_too),
        FIXTURE_TEST(freeing_costs_a_running_writer_the_same_beside_a_long_history),
        FIXTURE_TEST(an_old_pinned_snapshot_does_not_make_each_save_read_all_that_are_kept),
        FIXTURE_TEST(retention_takes_no_page_that_any_snapshot_uses_and_leaves_few),
        FIXTURE_TEST(a_checkpoint_that_uses_a_neighbours_pages_outlasts_their_retention),
        FIXTURE_TEST(checkpoints_of_a_state_that_goes_back_and_forth_all_commit),
        FIXTURE_TEST(a_reader_of_the_newest_ends_beside_a_writer_that_is_always_quicker),
        FIXTURE_TEST(a_writer_that_lacks_room_frees_what_was_forgotten_and_then_strays),
        FIXTURE_TEST(a_save_that_cannot_fit_does_not_take_a_neighbours_checkpoint),
        FIXTURE_TEST(retention_goes_on_past_a_lost_pack_and_leaves_no_trace_of_it),
        FIXTURE_TEST(a_second_copy_of_a_page_stays_when_the_first_is_lost),
        FIXTURE_TEST(retention_goes_on_past_a_lost_manifest_and_spares_what_that_may_list),
        FIXTURE_TEST(what_precopy_stores_in_vain_does_not_add_up),
        FIXTURE_TEST(a_group_that_was_killed_and_started_again_finds_room),
        FIXTURE_TEST(a_reader_gets_past_the_manifests_of_a_quicker_writer),
        FIXTURE_TEST(a_large_step_of_deltas_has_freed_its_space_once_the_store_is_closed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
