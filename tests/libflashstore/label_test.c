#include <stdio.h>

#include "tests/libflashstore/upkeep_fixture.h"

#define LABELS(...)                                                                                \
    (flashstore_label[]){__VA_ARGS__},                                                             \
        sizeof((flashstore_label[]){__VA_ARGS__}) / sizeof(flashstore_label)

static void describe(FILE *out, const flashstore_snapshot_info *info)
{
    fprintf(out, "%d%s", (int)info->generation, info->is_pinned ? "*" : "");
    for (size_t i = 0; i < info->label_count; i++)
        fprintf(out, " %s=%s", info->labels[i].name, info->labels[i].value);
    fputc(';', out);
}

/* `expected` is like "1* step=5;2;", where a star is a pin. Open snapshots must say the same. */
static void assert_labels(flashstore *store, const char *expected)
{
    flashstore_listing *listing;
    assert_ok(flashstore_list(store, "model", &listing));
    for (int opens = 0; opens < 2; opens++) {
        char text[1024] = "";
        FILE *out = fmemopen(text, sizeof text, "w");
        const flashstore_snapshot_info *info;
        for (size_t i = 0; (info = flashstore_listing_at(listing, i)); i++) {
            flashstore_snapshot *snapshot;
            assert_ok(
                flashstore_snapshot_open_rank(store, "model", info->generation, 0, &snapshot));
            describe(out, opens ? flashstore_snapshot_describe(snapshot) : info);
            flashstore_snapshot_close(snapshot);
        }
        fclose(out);
        assert_string_equal(text, expected);
    }
    flashstore_listing_close(listing);
}

static void labels_go_into_the_next_commit_that_succeeds_and_no_later_one(void **state)
{
    fixture *test = *state;
    uint64_t value = 1;
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", &value, sizeof value);
    assert_ok(flashstore_lineage_label(lineage, LABELS({"old", "x"}), false));
    assert_ok(flashstore_lineage_label(lineage, LABELS({"step", "5"}, {"loss", "0.5"}), true));
    test->unreachable = "packs";
    test->failure = FLASHSTORE_IO;
    assert_int_equal(flashstore_save(lineage, NULL, NULL), FLASHSTORE_IO);
    test->unreachable = NULL;
    test->swaps = 0;
    save(lineage);
    assert_int_equal(test->swaps, 1);
    save(lineage);
    flashstore_checkpoint *checkpoint = cut_and_wait(lineage);
    assert_ok(flashstore_lineage_label(lineage, LABELS({"step", "7"}), false));
    assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    flashstore_lineage_close(lineage);
    flashstore *store = open_store(test);
    assert_labels(store, "1* step=5 loss=0.5;2;3 step=7;");
    flashstore_close(store);
}

static void a_listed_snapshot_is_relabelled_beside_its_writer(void **state)
{
    fixture *test = *state;
    uint64_t value = 1;
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", &value, sizeof value);
    for (; value <= 3; value++)
        save(lineage);
    flashstore *store = open_store(test);
    assert_ok(flashstore_forget(store, "model", 3, NULL));
    assert_ok(flashstore_relabel(store, "model", 1, LABELS({"a", "1"}, {"b", "2"}, {"c", "3"})));
    lose_next_reply(test);
    assert_ok(flashstore_relabel(store, "model", 1, LABELS({"a", NULL}, {"b", "4"}, {"d", NULL})));
    assert_ok(flashstore_pin(store, "model", FLASHSTORE_LATEST, true));
    test->swaps = 0;
    assert_ok(flashstore_pin(store, "model", 2, true));
    assert_ok(flashstore_relabel(store, "model", 1, LABELS({"c", "3"})));
    assert_int_equal(test->swaps, 0);
    assert_fails(flashstore_pin(store, "model", 3, true), FLASHSTORE_NOT_FOUND, "was forgotten");
    assert_int_equal(save(lineage), 4);
    flashstore_lineage_close(lineage);
    collect(test, true);
    assert_labels(store, "1 b=4 c=3;2*;4;");
    assert_region_holds(store, "model", 1, "data", &(uint64_t){1}, 8);
    flashstore_close(store);
    assert_verifies(test);
}

static void a_pinned_snapshot_stays_whole_until_it_is_unpinned(void **state)
{
    fixture *test = *state;
    uint64_t value = 1;
    flashstore *store = open_store(test);
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", &value, sizeof value);
    assert_ok(flashstore_lineage_retain(lineage, &(flashstore_retention){.keep_last = 2}));
    for (; value <= 12; value++) {
        assert_ok(flashstore_lineage_label(lineage, NULL, 0, value == 2));
        save(lineage);
        if (value == 6)
            assert_ok(flashstore_pin(store, "model", 5, true));
    }
    assert_fails(flashstore_forget(store, "model", 2, NULL), FLASHSTORE_INVALID,
                 "cannot forget model@2: it is pinned");
    assert_fails(flashstore_forget(store, "model", FLASHSTORE_EVERY_GENERATION, NULL),
                 FLASHSTORE_INVALID, "cannot forget model@5: it is pinned");
    assert_labels(store, "2*;5*;11;12;");
    assert_region_holds(store, "model", 2, "data", &(uint64_t){2}, 8);
    assert_ok(flashstore_pin(store, "model", 2, false));
    assert_labels(store, "2;5*;11;12;");
    save(lineage);
    assert_labels(store, "5*;12;13;");
    assert_int_equal(count_files(test, "packs"), 3);
    assert_region_holds(store, "model", 5, "data", &(uint64_t){5}, 8);
    flashstore_lineage_close(lineage);
    flashstore_close(store);
}

static flashstore_status commit_with_steps(flashstore *store, const char *first, const char *second)
{
    flashstore_lineage *ranks[2];
    flashstore_part parts[2];
    for (uint32_t rank = 0; rank < 2; rank++) {
        assert_ok(flashstore_lineage_open_rank(store, "model", rank, 2, &ranks[rank]));
        assert_ok(flashstore_lineage_label(
            ranks[rank], LABELS({"step", rank ? second : first}, {rank ? "b" : "a", "x"}), !rank));
        assert_ok(flashstore_save_part(ranks[rank], NULL, &parts[rank]));
    }
    flashstore_status status = flashstore_group_commit(store, "model", parts, 2, NULL, NULL);
    flashstore_lineage_close(ranks[0]);
    flashstore_lineage_close(ranks[1]);
    return status;
}

static void a_group_has_the_labels_of_all_its_parts_and_so_has_its_copy(void **state)
{
    fixture *test = *state;
    flashstore *store = open_store(test), *other;
    assert_fails(commit_with_steps(store, "1", "2"), FLASHSTORE_INVALID, "its label 'step' is '2'");
    assert_ok(commit_with_steps(store, "3", "3"));
    assert_labels(store, "1* step=3 a=x b=x;");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/other", test->folder);
    assert_ok(flashstore_open(path, &(flashstore_options){.authority = test->keys}, &other));
    assert_ok(flashstore_copy(store, other, "model", 1, NULL, NULL));
    assert_labels(other, "1* step=3 a=x b=x;");
    flashstore_close(other);
    flashstore_close(store);
}

static void labels_beyond_the_rules_are_refused_and_change_nothing(void **state)
{
    fixture *test = *state;
    save_data(test, "model", "x", 1);
    flashstore *store = open_store(test);
    char text[257] = "", names[17][2] = {""};
    memset(text, 'x', sizeof text - 1);
    const char *bad_names[] = {NULL, "", "a b", "a=b", "a\n", "\x7f", "\xc3\xa9", text + 192};
    for (size_t i = 0; i < sizeof bad_names / sizeof *bad_names; i++)
        assert_fails(flashstore_relabel(store, "model", 1, LABELS({"a", "1"}, {bad_names[i], "1"})),
                     FLASHSTORE_INVALID, "a label's name");
    const char *bad_values[] = {"",
                                text,
                                "\x80",
                                "\xc3",
                                "\xc0\xaf",
                                "\xe0\x9f\xbf",
                                "\xed\xa0\x80",
                                "\xe2\x82",
                                "\xf0\x8f\xbf\xbf",
                                "\xf4\x90\x80\x80",
                                "\xf5\x80\x80\x80"};
    for (size_t i = 0; i < sizeof bad_values / sizeof *bad_values; i++)
        assert_fails(flashstore_relabel(store, "model", 1, LABELS({"a", bad_values[i]})),
                     FLASHSTORE_INVALID, "the value of label 'a'");
    flashstore_label many[17];
    for (int i = 0; i < 17; i++) {
        names[i][0] = (char)('a' + i);
        many[i] = (flashstore_label){names[i], text + 1};
    }
    assert_fails(flashstore_relabel(store, "model", 1, many, 17), FLASHSTORE_INVALID, "at most 16");
    assert_labels(store, "1;");

    many[0] = (flashstore_label){text + 193, "\xc2\x80\xed\x9f\xbf\xe0\xa0\x80\xf4\x8f\xbf\xbf"};
    assert_ok(flashstore_relabel(store, "model", 1, many, 16));
    flashstore_close(store);
    store = open_store(test);
    flashstore_listing *listing;
    assert_ok(flashstore_list(store, NULL, &listing));
    const flashstore_snapshot_info *info = flashstore_listing_at(listing, 0);
    assert_int_equal(info->label_count, 16);
    for (size_t i = 0; i < 16; i++) {
        assert_string_equal(info->labels[i].name, many[i].name);
        assert_string_equal(info->labels[i].value, many[i].value);
    }
    flashstore_listing_close(listing);
    flashstore_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(labels_go_into_the_next_commit_that_succeeds_and_no_later_one),
        FIXTURE_TEST(a_listed_snapshot_is_relabelled_beside_its_writer),
        FIXTURE_TEST(a_pinned_snapshot_stays_whole_until_it_is_unpinned),
        FIXTURE_TEST(a_group_has_the_labels_of_all_its_parts_and_so_has_its_copy),
        FIXTURE_TEST(labels_beyond_the_rules_are_refused_and_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
