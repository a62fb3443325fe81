#include <stdio.h>
#include <sys/stat.h>

#include "tests/libflashstore/upkeep_fixture.h"

typedef struct problems {
    char objects[1024];
    char snapshots[256];
} problems;

static void note(void *context, const flashstore_problem *problem)
{
    problems *found = context;
    char *text = problem->object ? found->objects : found->snapshots;
    size_t used = strlen(text);
    if (problem->object)
        snprintf(text + used, sizeof found->objects - used, "%s ", problem->object);
    else
        snprintf(text + used, sizeof found->snapshots - used, "%s@%d ", problem->lineage,
                 (int)problem->generation);
}

static flashstore_status verify(fixture *test, problems *found)
{
    *found = (problems){0};
    flashstore *store;
    flashstore_status status = flashstore_open(test->path, &test->options, &store);
    if (status == FLASHSTORE_OK)
        status = flashstore_verify(
            store, &(flashstore_check_options){.report = note, .context = found}, NULL);
    flashstore_close(store);
    return status;
}

static flashstore_status scrub(const fixture *test)
{
    return flashstore_scrub(test->path, &(flashstore_options){.threads = 1}, NULL, NULL);
}

static const char *object_of(const fixture *test, const char *path)
{
    return path + strlen(test->path) + 1;
}

static void any_changed_byte_is_found_and_never_restored(void **state)
{
    fixture *test = *state;
    require(test);
    uint8_t data[37];
    seeded_fill(data, sizeof data, 1);
    save_data(test, "model", data, sizeof data);
    file_list *files = list_files(test, "[!n]*"); /* Notes have no bytes. */
    assert_int_equal(files->count, 7);
    for (size_t i = 0; i < files->count; i++) {
        const char *path = files->paths[i];
        struct stat about;
        require(stat(path, &about) == 0);
        long step = strstr(path, "reserve/") ? 9973 : 1;
        for (long offset = 0; offset < about.st_size; offset += step) {
            flip_bit(path, offset);
            problems found;
            assert_fails(verify(test, &found), FLASHSTORE_DAMAGED, object_of(test, path));
            assert_fails(scrub(test), FLASHSTORE_DAMAGED, object_of(test, path));
            bool is_padding = strstr(path, "packs/") && offset >= 37 && offset < 48;
            bool survives = is_padding || strstr(path, "catalogs/") || step > 1;
            assert_string_equal(found.snapshots, survives ? "" : "model@1 ");
            assert_fails(restore_data(test, "model", 1, data, sizeof data),
                         survives ? FLASHSTORE_OK : FLASHSTORE_DAMAGED,
                         survives ? "" : object_of(test, path));
            flip_bit(path, offset);
        }
    }
    assert_ok(verify(test, &(problems){0}));
    assert_ok(scrub(test));
    free(files);
}

static void an_object_that_is_cut_swapped_or_missing_harms_only_its_snapshots(void **state)
{
    fixture *test = *state;
    size_t size = 3 * PAGE;
    uint8_t *a = seeded_bytes(size, 1), *b = seeded_bytes(size, 2);
    save_data(test, "a", a, size);
    save_data(test, "b", b, size);
    shell(test, "cp -a store good");
    const char *harms[] = {"truncate -s -1 $victim", "truncate -s 0 $victim", "rm $victim",
                           "cp $other $victim", "rm $victim && mkdir $victim"};
    const char *kinds[] = {"packs", "manifests"};
    for (size_t kind = 0; kind < 2; kind++) {
        file_list *files = list_files(test, kinds[kind]);
        const char *victim = object_of(test, files->paths[0]);
        for (size_t harm = 0; harm < sizeof harms / sizeof *harms; harm++) {
            shell(test, "victim=%s other=%s; %s", files->paths[0], files->paths[1], harms[harm]);
            assert_fails(restore_data(test, "a", 1, a, size), FLASHSTORE_DAMAGED, victim);
            assert_ok(restore_data(test, "b", 1, b, size));
            problems found;
            assert_fails(verify(test, &found), FLASHSTORE_DAMAGED, victim);
            assert_int_equal(strlen(found.objects), strlen(victim) + 1);
            assert_string_equal(found.snapshots, "a@1 ");

            /* Saving the same bytes again does not build on what was lost. */
            shell(test, "cp -a keys good-keys");
            assert_int_equal(save_data(test, "a", a, size), 2);
            assert_ok(restore_data(test, "a", 2, a, size));
            shell(test, "rm -r store keys && cp -a good store && mv good-keys keys");
        }
        free(files);
    }
    free(a);
    free(b);
}

static void verify_names_exactly_the_generations_that_use_a_bad_page(void **state)
{
    fixture *test = *state;
    size_t size = 20 * PAGE;
    uint8_t *data = seeded_bytes(size, 3);
    for (size_t generation = 1; generation <= 4; generation++) {
        data[generation == 3 ? 0 : generation * PAGE]++;
        save_data(test, "model", data, size);
    }
    file_list *packs = list_files(test, "packs");
    flip_bit(packs->paths[0], 5);
    problems found;
    assert_fails(verify(test, &found), FLASHSTORE_DAMAGED, "the page at byte 0 fails");
    assert_string_equal(found.snapshots, "model@1 model@2 ");
    assert_ok(restore_data(test, "model", 4, data, size));
    free(packs);
    free(data);
}

static void a_handle_that_has_met_damage_does_not_build_on_it(void **state)
{
    fixture *test = *state;
    size_t size = 20 * PAGE;
    uint8_t *data = seeded_bytes(size, 4);
    const char *harms[] = {"rm $(ls store/manifests/* | head -1)", "rm store/packs/*",
                           "printf rot | dd conv=notrunc status=none of=$(ls store/packs/*)",
                           "rm $(ls store/catalogs/* | head -n -2)"};
    for (size_t harm = 0; harm < sizeof harms / sizeof *harms; harm++) {
        flashstore *store = open_store(test);
        flashstore_lineage *lineage;
        assert_ok(flashstore_lineage_open(store, "model", &lineage));
        add_region(lineage, "data", data, size);
        for (int round = 0; round < 3; round++)
            save(lineage);
        shell(test, "%s", harms[harm]);
        assert_fails(flashstore_verify(store, NULL, NULL), FLASHSTORE_DAMAGED, "");
        assert_ok(restore_data(test, "model", save(lineage), data, size));
        flashstore_lineage_close(lineage);
        flashstore_close(store);
        shell(test, "rm -r store keys");
    }
    free(data);
}

static flashstore_status find_by_verify(fixture *test)
{
    return verify(test, &(problems){0});
}

static flashstore_status find_by_scrub(fixture *test)
{
    return scrub(test);
}

static flashstore_status find_by_restore(fixture *test)
{
    uint8_t *data = seeded_bytes(3 * PAGE, 5);
    flashstore_status status = restore_data(test, "model", 1, data, 3 * PAGE);
    free(data);
    return status;
}

static flashstore_status find_by_copy(fixture *test)
{
    flashstore *store = open_store(test), *replica;
    assert_ok(flashstore_open_replica(store, "memory://", NULL, &replica));
    flashstore_status status = flashstore_copy(store, replica, "model", 1, NULL, NULL);
    flashstore_close(replica);
    flashstore_close(store);
    return status;
}

static void what_one_process_finds_rotten_the_next_save_of_any_other_stores_again(void **state)
{
    fixture *test = *state;
    size_t size = 3 * PAGE;
    uint8_t *data = seeded_bytes(size, 5);
    flashstore_status (*const finders[])(fixture *) = {find_by_verify, find_by_scrub,
                                                       find_by_restore, find_by_copy};
    for (size_t i = 0; i < 2 * sizeof finders / sizeof *finders; i++) {
        flashstore_lineage *running = open_lineage(test, "model");
        assert_ok(flashstore_region_add(
            running,
            &(flashstore_region){
                .name = "data", .base = data, .size = size, .tracking = FLASHSTORE_TRACK_MARKS}));
        save(running);
        shell(test, "printf rot | dd conv=notrunc status=none of=$(ls store/packs/*)");
        test->options.mode = FLASHSTORE_OPEN_READ_ONLY;
        for (int again = 0; again < 2; again++)
            assert_fails(finders[i / 2](test), FLASHSTORE_DAMAGED, "");
        test->options.mode = FLASHSTORE_OPEN_EXISTING;
        assert_int_equal(count_files(test, "notes"), 1);

        assert_int_equal(i % 2 ? save(running) : save_data(test, "model", data, size), 2);
        assert_ok(restore_data(test, "model", 2, data, size));
        assert_ok(restore_data(test, "model", 1, data, size));
        flashstore_lineage_close(running);
        collect(test, true);
        assert_int_equal(count_files(test, "notes"), 0);
        assert_verifies(test);
        test->options.mode = FLASHSTORE_OPEN_OR_CREATE;
        start_afresh(test);
    }
    free(data);
}

static void a_running_writer_finds_out_by_itself_what_has_gone(void **state)
{
    fixture *test = *state;
    size_t size = 20 * PAGE;
    uint8_t *data = seeded_bytes(size, 6);
    const char *harms[] = {
        "rm $(ls store/packs/* | head -1)", "truncate -s 9 $(ls store/packs/* | head -1)",
        "rm $(ls store/manifests/* | head -1)", "rm $(ls store/catalogs/* | head -n -2)"};
    for (size_t i = 0; i < 3 * sizeof harms / sizeof *harms; i++) {
        flashstore_lineage *lineage = open_lineage(test, "model");
        add_region(lineage, "data", data, size);
        for (int round = 0; round < 3; round++, data[0]++)
            save(lineage);
        flashstore_checkpoint *checkpoint = i % 3 == 2 ? cut_and_wait(lineage) : NULL;
        shell(test, "%s", harms[i / 3]);
        /* After its cut a checkpoint has the pages no longer. */
        if (checkpoint && strstr(harms[i / 3], "packs")) {
            assert_fails(flashstore_checkpoint_commit(checkpoint, NULL), FLASHSTORE_CONFLICT,
                         "lost pages");
            checkpoint = NULL;
        }
        if (i % 3 == 0)
            save(lineage);
        else
            assert_ok(flashstore_checkpoint_commit(checkpoint ? checkpoint : cut_and_wait(lineage),
                                                   NULL));
        assert_ok(restore_data(test, "model", 4, data, size));
        flashstore_lineage_close(lineage);
        start_afresh(test);
    }
    free(data);
}

static void a_copy_sends_again_what_its_target_has_lost(void **state)
{
    fixture *test = *state;
    uint8_t *data = seeded_bytes(4 * PAGE, 7);
    flashstore *source, *target = open_store(test);
    flashstore_lineage *lineage;
    assert_ok(flashstore_open("memory://", NULL, &source));
    assert_ok(flashstore_lineage_open(source, "model", &lineage));
    add_region(lineage, "data", data, 4 * PAGE);
    for (int round = 0; round < 3; round++) {
        data[0]++;
        assert_ok(flashstore_copy(source, target, "model", save(lineage), NULL, NULL));
        if (round == 1)
            shell(test, "rm store/packs/*");
    }
    assert_ok(restore_data(test, "model", 3, data, 4 * PAGE));
    flashstore_lineage_close(lineage);
    flashstore_close(source);
    flashstore_close(target);
    free(data);
}

static void a_pack_that_cannot_be_read_harms_only_its_snapshots(void **state)
{
    fixture *test = *state;
    save_data(test, "a", "first", 5);
    save_data(test, "b", "other", 5);
    file_list *packs = list_files(test, "packs");
    test->unreachable = object_of(test, packs->paths[0]);
    assert_fails(restore_data(test, "a", 1, "first", 5), FLASHSTORE_IO, test->unreachable);
    assert_ok(restore_data(test, "b", 1, "other", 5));
    problems found;
    assert_fails(verify(test, &found), FLASHSTORE_IO, test->unreachable);
    assert_string_equal(found.snapshots, "a@1 ");
    save_data(test, "a", "first", 5);
    assert_ok(restore_data(test, "a", 1, "first", 5));
    free(packs);
}

static void bytes_added_to_an_object_are_found(void **state)
{
    save_data(*state, "model", "x", 1);
    shell(*state, "echo >> store/packs/$(ls store/packs)");
    assert_fails(verify(*state, &(problems){0}), FLASHSTORE_DAMAGED, "bytes, not");
    assert_fails(scrub(*state), FLASHSTORE_DAMAGED, "trailer");
}

static void a_store_with_both_catalogs_damaged_is_refused(void **state)
{
    save_data(*state, "model", "x", 1);
    shell(*state, "truncate -s 50 store/catalogs/*");
    assert_fails(restore_data(*state, "model", 1, "x", 1), FLASHSTORE_DAMAGED, "catalogs/");
    shell(*state, "rm -r store/catalogs");
    assert_fails(restore_data(*state, "model", 1, "x", 1), FLASHSTORE_DAMAGED, "all its catalogs");
}

static void stray_files_are_left_alone(void **state)
{
    save_data(*state, "model", "x", 1);
    shell(*state, "mkdir store/lost+found && touch store/.DS_Store store/packs/notes.txt");
    assert_ok(verify(*state, &(problems){0}));
    assert_ok(scrub(*state));
    save_data(*state, "model", "y", 1);
    shell(*state, "test -e store/.DS_Store -a -e store/packs/notes.txt");
}

static void storage_sees_no_plaintext_and_no_name(void **state)
{
    char data[] = "the-secret-bytes the-secret-bytes";
    flashstore_lineage *lineage = open_lineage(*state, "the-secret-lineage");
    add_region(lineage, "the-secret-region", data, sizeof data);
    save(lineage);
    flashstore_lineage_close(lineage);
    shell(*state,
          "grep -rq FLSHSTOR store && ! grep -rq secret store && ! find store | grep secret");
}

static void a_save_after_going_back_to_a_damaged_snapshot_stores_its_pages_again(void **state)
{
    fixture *test = *state;
    size_t size = 3 * PAGE;
    uint8_t *data = seeded_bytes(size, 1);
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", data, size);
    save(lineage);
    shell(test, "printf rot | dd conv=notrunc status=none of=$(ls store/packs/*)");
    assert_fails(find_by_verify(test), FLASHSTORE_DAMAGED, "");
    seeded_fill(data, size, 2);
    save(lineage);
    /* It finds every page in place, and so reads none. */
    seeded_fill(data, size, 1);
    assert_ok(flashstore_restore(lineage, 1, NULL));
    assert_ok(restore_data(test, "model", save(lineage), data, size));
    flashstore_lineage_close(lineage);
    free(data);
}

static void a_group_commits_no_part_that_has_lost_something_since_its_hand_over(void **state)
{
    fixture *test = *state;
    size_t size = 3 * PAGE;
    uint8_t *data = seeded_bytes(size, 1);
    const char *harms[] = {"rm $(ls store/packs/* | head -1)", "rm $(ls store/packs/* | tail -1)",
                           "printf rot | dd conv=notrunc status=none seek=65536 bs=1 of=$(ls "
                           "store/packs/* | head -1)"};
    for (size_t i = 0; i < sizeof harms / sizeof *harms; i++) {
        flashstore *store = open_store(test);
        flashstore_lineage *lineage = open_lineage(test, "model");
        add_region(lineage, "data", data, size);
        save(lineage);
        data[0]++;
        flashstore_part part;
        assert_ok(flashstore_save_part(lineage, NULL, &part));
        shell(test, "%s", harms[i]);
        if (i == 2)
            assert_fails(find_by_verify(test), FLASHSTORE_DAMAGED, "");
        assert_fails(flashstore_group_commit(store, "model", &part, 1, NULL, NULL),
                     FLASHSTORE_CONFLICT, "lost");
        assert_ok(flashstore_save_part(lineage, NULL, &part));
        assert_ok(flashstore_group_commit(store, "model", &part, 1, NULL, NULL));
        assert_ok(restore_data(test, "model", 2, data, size));
        flashstore_lineage_close(lineage);
        flashstore_close(store);
        start_afresh(test);
    }
    free(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(any_changed_byte_is_found_and_never_restored),
        FIXTURE_TEST(an_object_that_is_cut_swapped_or_missing_harms_only_its_snapshots),
        FIXTURE_TEST(verify_names_exactly_the_generations_that_use_a_bad_page),
        FIXTURE_TEST(a_handle_that_has_met_damage_does_not_build_on_it),
        FIXTURE_TEST(what_one_process_finds_rotten_the_next_save_of_any_other_stores_again),
        FIXTURE_TEST(a_running_writer_finds_out_by_itself_what_has_gone),
        FIXTURE_TEST(a_copy_sends_again_what_its_target_has_lost),
        FIXTURE_TEST(a_pack_that_cannot_be_read_harms_only_its_snapshots),
        FIXTURE_TEST(bytes_added_to_an_object_are_found),
        FIXTURE_TEST(a_store_with_both_catalogs_damaged_is_refused),
        FIXTURE_TEST(stray_files_are_left_alone),
        FIXTURE_TEST(storage_sees_no_plaintext_and_no_name),
        FIXTURE_TEST(a_save_after_going_back_to_a_damaged_snapshot_stores_its_pages_again),
        FIXTURE_TEST(a_group_commits_no_part_that_has_lost_something_since_its_hand_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
