#include "commands/command.h"

#include "output/document.h"
#include "output/text.h"
#include "tree/contents.h"

#include <inttypes.h>
#include <string.h>

/* Names and labels come last, so that their varying width shifts no other column. */
#define SNAPSHOT_COLUMNS "%-20s  %10s  %10s  "
#define ENTRY_COLUMNS "%-6s  %4s  %10s  %-20s  %s"

static short_text commit_time(const flashstore_snapshot_info *info)
{
    return time_text(info->time_ns / 1000000000);
}

static void describe_snapshot(json_t *item, const flashstore_snapshot_info *info)
{
    document_set_snapshot(item, info->lineage, info->generation);
    document_set_count(item, "parent_generation", info->parent_generation);
    document_set_text(item, "time", commit_time(info).text);
    document_set_count(item, "ranks", info->rank_count);
    document_set_count(item, "regions", info->region_count);
    document_set_count(item, "logical_bytes", info->logical_bytes);
    document_set_count(item, "added_bytes", info->added_bytes);
    json_object_set_new(item, "pinned", json_boolean(info->is_pinned));
    json_t *labels = json_object();
    json_object_set_new(item, "labels", labels);
    for (size_t i = 0; i < info->label_count; i++)
        document_set_text(labels, info->labels[i].name, info->labels[i].value);
}

/* A value is quoted if it could pass for more than one, or for an escape. */
static char *append_label(char *end, const flashstore_label *label)
{
    const char *quote = strpbrk(label->value, " =\"\\") ? "\"" : "";
    end += sprintf(end, "  %s=%s", label->name, quote);
    for (const char *each = label->value; *each; *end++ = *each++)
        if (*each == '"' || *each == '\\')
            *end++ = '\\';
    return stpcpy(end, quote);
}

static void print_snapshot(const flashstore_snapshot_info *info)
{
    char labels[FLASHSTORE_MAX_LABELS *
                (FLASHSTORE_MAX_LABEL_NAME_BYTES + 2 * FLASHSTORE_MAX_LABEL_VALUE_BYTES + 8)] = "";
    char *end = labels;
    for (size_t i = 0; i < info->label_count; i++)
        end = append_label(end, &info->labels[i]);
    text_line(SNAPSHOT_COLUMNS "%s@%" PRIu64 "%s%s", commit_time(info).text,
              size_text(info->logical_bytes).text, size_text(info->added_bytes).text, info->lineage,
              info->generation, info->is_pinned ? "  pinned" : "", labels);
}

static flashstore_status list_snapshots(cli_invocation *invocation, flashstore *store,
                                        const char *lineage)
{
    flashstore_listing *listing;
    TRY(flashstore_list(store, lineage, &listing));
    if (invocation->json)
        invocation->document = json_array();
    else if (flashstore_listing_count(listing) > 0)
        text_line(SNAPSHOT_COLUMNS "SNAPSHOT", "TIME", "SIZE", "ADDED");
    else if (lineage)
        text_note("the lineage \"%s\" has no snapshots", lineage);
    else
        text_note("the store has no snapshots");

    const flashstore_snapshot_info *info;
    for (size_t i = 0; (info = flashstore_listing_at(listing, i)); i++) {
        if (invocation->json)
            describe_snapshot(document_append(invocation->document), info);
        else
            print_snapshot(info);
    }
    flashstore_listing_close(listing);
    return FLASHSTORE_OK;
}

static short_text permissions_text(const tree_entry *entry)
{
    short_text result;
    snprintf(result.text, sizeof result.text, "%04o", entry->permissions);
    return result;
}

static void describe_entry(json_t *item, const flashstore_snapshot_info *info,
                           const tree_entry *entry)
{
    document_set_snapshot(item, info->lineage, info->generation);
    document_set_text(item, "name", entry->path);
    document_set_text(item, "type", entry_type_name(entry));
    document_set_count(item, "bytes", entry->size);
    if (entry->has_metadata) {
        document_set_text(item, "permissions", permissions_text(entry).text);
        document_set_text(item, "modified", time_text(entry->modified.tv_sec).text);
    }
}

static void print_entry(const tree_entry *entry)
{
    text_line(ENTRY_COLUMNS, entry_type_name(entry),
              entry->has_metadata ? permissions_text(entry).text : "-",
              entry_is_folder(entry) ? "-" : size_text(entry->size).text,
              entry->has_metadata ? time_text(entry->modified.tv_sec).text : "-", entry->path);
}

static void list_contents(cli_invocation *invocation, const snapshot_contents *contents)
{
    if (invocation->json)
        invocation->document = json_array();
    else
        text_line(ENTRY_COLUMNS, "TYPE", "MODE", "SIZE", "MODIFIED", "NAME");
    for (size_t i = 0; i < contents->tree.count; i++) {
        const tree_entry *entry = &contents->tree.entries[i];
        if (invocation->json)
            describe_entry(document_append(invocation->document), contents->info, entry);
        else
            print_entry(entry);
    }
}

static flashstore_status list(cli_invocation *invocation, flashstore *store)
{
    if (invocation->operand_count == 1)
        return list_snapshots(invocation, store, NULL);
    snapshot_name name;
    TRY(snapshot_name_parse(invocation->operands[1], &name));
    name.rank = invocation->rank;
    if (!name.has_generation)
        return list_snapshots(invocation, store, name.lineage);

    snapshot_contents contents = {0};
    flashstore_status status = contents_open(store, &name, &contents);
    if (status == FLASHSTORE_OK)
        list_contents(invocation, &contents);
    contents_close(&contents);
    return status;
}

static flashstore_status run(cli_invocation *invocation)
{
    return command_with_store(invocation, FLASHSTORE_OPEN_READ_ONLY, list);
}

const cli_command list_command = {
    .name = "list",
    .operands = "STORE [LINEAGE[@GENERATION]]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "list snapshots, or one's files",
    .description =
        "Lists the snapshots of the store or of one lineage, with their labels. With a generation\n"
        "or @latest, it lists that snapshot's files and folders, or its regions and blobs.",
    .run = run,
};
