#include "commands/command.h"

#include "output/document.h"
#include "output/encoded.h"
#include "output/text.h"
#include "tree/contents.h"

#include <string.h>

typedef struct snapshot_comparison {
    snapshot_contents from;
    snapshot_contents to;
    json_t *changes; /* NULL unless JSON is wanted */
    uint64_t change_count;
    uint64_t changed_bytes;
} snapshot_comparison;

typedef enum change_kind {
    CHANGE_ADDED,
    CHANGE_REMOVED,
    CHANGE_CONTENT,
    CHANGE_METADATA
} change_kind;

static const char *const change_names[] = {"added", "removed", "changed", "metadata"};

/* For an entry that was added or removed, `older` and `newer` are the same. */
typedef struct entry_change {
    change_kind kind;
    const tree_entry *older;
    const tree_entry *newer;
    uint64_t changed_bytes;
} entry_change;

static bool permissions_differ(const entry_change *change)
{
    return change->older->permissions != change->newer->permissions;
}

static bool times_differ(const entry_change *change)
{
    return !same_time(change->older->modified, change->newer->modified);
}

static void describe_change(json_t *item, const entry_change *change)
{
    document_set_text(item, "name", change->newer->path);
    document_set_text(item, "type", entry_type_name(change->newer));
    document_set_text(item, "change", change_names[change->kind]);
    document_set_count(item, "changed_bytes", change->changed_bytes);
    if (change->kind != CHANGE_ADDED)
        document_set_count(item, "old_bytes", change->older->size);
    if (change->kind != CHANGE_REMOVED)
        document_set_count(item, "new_bytes", change->newer->size);
    json_t *metadata = document_set_array(item, "metadata");
    if (permissions_differ(change))
        json_array_append_new(metadata, json_string("permissions"));
    if (times_differ(change))
        json_array_append_new(metadata, json_string("modified"));
}

static void print_change(const entry_change *change)
{
    const tree_entry *older = change->older;
    const tree_entry *newer = change->newer;
    char size[128] = "";
    if (older->size != newer->size)
        snprintf(size, sizeof size, "  (size %s to %s)", size_text(older->size).text,
                 size_text(newer->size).text);
    char permissions[48] = "";
    if (permissions_differ(change))
        snprintf(permissions, sizeof permissions, "  (permissions %04o to %04o)",
                 older->permissions, newer->permissions);

    bool is_metadata = change->kind == CHANGE_METADATA;
    uint64_t bytes = change->kind == CHANGE_REMOVED ? older->size : change->changed_bytes;
    text_line("%-8s  %10s  %s%s%s%s%s", change_names[change->kind],
              is_metadata || entry_is_folder(newer) ? "-" : size_text(bytes).text, newer->path,
              entry_is_folder(newer) ? "/" : "", size, permissions,
              is_metadata && times_differ(change) ? "  (modification time)" : "");
}

static void record(snapshot_comparison *comparison, const entry_change *change)
{
    comparison->change_count++;
    comparison->changed_bytes += change->changed_bytes;
    if (comparison->changes)
        describe_change(document_append(comparison->changes), change);
    else
        print_change(change);
}

static void record_added(snapshot_comparison *comparison, const tree_entry *entry)
{
    record(comparison, &(entry_change){CHANGE_ADDED, entry, entry, entry->size});
}

static void record_removed(snapshot_comparison *comparison, const tree_entry *entry)
{
    record(comparison, &(entry_change){CHANGE_REMOVED, entry, entry, 0});
}

static void compare_entries(snapshot_comparison *comparison, const tree_entry *older,
                            const tree_entry *newer)
{
    if (entry_is_folder(older) != entry_is_folder(newer)) {
        record_removed(comparison, older);
        record_added(comparison, newer);
        return;
    }
    entry_change change = {CHANGE_METADATA, older, newer, 0};
    if (!entry_is_folder(newer))
        change.changed_bytes = flashstore_snapshot_changed_bytes(
            comparison->from.snapshot, comparison->to.snapshot, newer->path);
    if (change.changed_bytes > 0 || older->size != newer->size)
        change.kind = CHANGE_CONTENT;
    if (change.kind == CHANGE_CONTENT || permissions_differ(&change) || times_differ(&change))
        record(comparison, &change);
}

static void compare_trees(snapshot_comparison *comparison)
{
    const file_tree *from = &comparison->from.tree;
    const file_tree *to = &comparison->to.tree;
    for (size_t i = 0, j = 0; i < from->count || j < to->count;) {
        int order = i == from->count ? 1
                    : j == to->count ? -1
                                     : strcmp(from->entries[i].path, to->entries[j].path);
        if (order < 0)
            record_removed(comparison, &from->entries[i++]);
        else if (order > 0)
            record_added(comparison, &to->entries[j++]);
        else
            compare_entries(comparison, &from->entries[i++], &to->entries[j++]);
    }
}

static void name_side(json_t *document, const char *key, const snapshot_contents *side)
{
    json_t *object = json_object();
    document_set_snapshot(object, side->info->lineage, side->info->generation);
    json_object_set_new(document, key, object);
}

static flashstore_status compare(cli_invocation *invocation, flashstore *store,
                                 snapshot_comparison *comparison)
{
    snapshot_name from, to;
    TRY(snapshot_name_parse(invocation->operands[1], &from));
    TRY(snapshot_name_parse(invocation->operands[2], &to));
    from.rank = to.rank = invocation->rank;
    TRY(contents_open(store, &from, &comparison->from));
    TRY(contents_open(store, &to, &comparison->to));
    flashstore_encoded_usage encoded = {0};
    TRY(flashstore_snapshot_changes_encoded(comparison->from.snapshot, comparison->to.snapshot,
                                            &encoded));

    if (invocation->json) {
        json_t *document = invocation->document = document_success();
        name_side(document, "from", &comparison->from);
        name_side(document, "to", &comparison->to);
        comparison->changes = document_set_array(document, "changes");
    }
    compare_trees(comparison);
    if (invocation->json)
        document_set_count(invocation->document, "changed_bytes", comparison->changed_bytes);
    else if (comparison->change_count == 0)
        text_line("No differences.");
    else
        text_line("%s; %s added or changed.",
                  count_text(comparison->change_count, "difference").text,
                  size_text(comparison->changed_bytes).text);
    if (invocation->json)
        encoded_describe(invocation->document, &encoded);
    else
        encoded_print(&encoded);
    return FLASHSTORE_OK;
}

static flashstore_status diff(cli_invocation *invocation, flashstore *store)
{
    snapshot_comparison comparison = {0};
    flashstore_status status = compare(invocation, store, &comparison);
    contents_close(&comparison.to);
    contents_close(&comparison.from);
    return status;
}

static flashstore_status run(cli_invocation *invocation)
{
    return command_with_store(invocation, FLASHSTORE_OPEN_READ_ONLY, diff);
}

const cli_command diff_command = {
    .name = "diff",
    .operands = "STORE LINEAGE@A LINEAGE@B",
    .min_operands = 3,
    .max_operands = 3,
    .summary = "compare two snapshots",
    .description =
        "Shows what was added, removed or changed from one snapshot to another, of any lineages.\n"
        "Changed bytes are counted in whole pages. The exit status is 0 also if they differ.",
    .run = run,
};
