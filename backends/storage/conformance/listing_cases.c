#include "cases.h"

#include <string.h>

/* Each has another size, so that none can pass for another. */
static object *put_named(suite *run, const char *const *names, size_t count)
{
    object *objects = suite_allocate(run, count * sizeof *objects);
    for (size_t i = 0; i < count; i++) {
        objects[i] = suite_object(run, i * 100, "%s", names[i]);
        call_expect(call_put(run, &objects[i]), FLASHSTORE_OK);
    }
    return objects;
}

static void expect_listed(suite *run, const char *prefix, const object *objects, size_t count)
{
    object whole = suite_object(run, 0, "%s", prefix);
    call_expect_found(call_list(run, whole.name, objects, count), count);
}

void case_every_valid_name_works(suite *run)
{
    char longest[NAME_BYTES] = "names/";
    size_t length = strlen(longest);
    memset(longest + length, 'x', FLASHSTORE_MAX_OBJECT_NAME_BYTES - strlen(run->prefix) - length);
    const char *const names[] = {"names/abcdefghijklmnopqrstuvwxyz-0123456789.",
                                 "names/-",
                                 "names/a..b/c.tmp",
                                 "names/1/2/3/4/5/6/7/8",
                                 "names/x",
                                 longest};
    object *objects = put_named(run, names, COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        call_expect_bytes(call_read(run, objects[i].name, 0, objects[i].size), &objects[i]);
    expect_listed(run, "names/", objects, COUNT_OF(names));
}

/* Runs first, while these are the suite's only objects, so that it can list everything. */
void case_a_list_matches_any_prefix(suite *run)
{
    static const char *const names[] = {"pack", "packs/aa", "packs/aab", "packs/ab/c", "packs.d/b"};
    static const char *const prefixes[] = {"",         "p",         "pack",     "pack/",
                                           "packs",    "packs/",    "packs/a",  "packs/aa",
                                           "packs/ab", "packs/ab/", "packs/zz", "absent/folder/"};
    expect_listed(run, "", NULL, 0);
    object *objects = put_named(run, names, COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        expect_listed(run, prefixes[i], objects, COUNT_OF(names));
    call_expect_found(call_list(run, "", objects, COUNT_OF(names)), COUNT_OF(names));
}

void case_a_remove_deletes_one_object_and_can_be_repeated(suite *run)
{
    static const char *const names[] = {"removed/a", "removed/abc", "removed/ab"};
    object *objects = put_named(run, names, COUNT_OF(names));
    const char *removed = objects[2].name;
    call_expect_bytes(call_read(run, removed, 0, objects[2].size), &objects[2]);
    call_expect(call_remove(run, removed), FLASHSTORE_OK);
    call_expect(call_read(run, removed, 0, 1), FLASHSTORE_NOT_FOUND);
    expect_listed(run, "removed/", objects, 2);
    call_expect(call_remove(run, removed), FLASHSTORE_OK);
    object never = suite_object(run, 0, "removed/never/put");
    call_expect(call_remove(run, never.name), FLASHSTORE_OK);
}
