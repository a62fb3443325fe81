#include "commands/command.h"

#include "output/document.h"
#include "output/encoded.h"
#include "output/text.h"

#include <inttypes.h>

static json_t *describe(const flashstore_store_info *info, uint64_t objects, uint64_t bytes)
{
    json_t *document = document_success();
    document_set_text(document, "id", info->id);
    document_set_text(document, "storage", info->storage);
    document_set_count(document, "format_version", info->format_version);
    document_set_count(document, "page_bytes", info->page_bytes);
    document_set_count(document, "sequence", info->sequence);
    document_set_count(document, "lineages", info->lineages);
    document_set_count(document, "snapshots", info->snapshots);
    document_set_count(document, "packs", info->packs);
    document_set_count(document, "pages", info->pages);
    document_set_count(document, "logical_bytes", info->logical_bytes);
    document_set_count(document, "stored_bytes", info->stored_bytes);
    document_set_count(document, "objects", objects);
    document_set_count(document, "object_bytes", bytes);
    document_set_count(document, "key_number", info->key_number);
    json_object_set_new(document, "key_is_imported", json_boolean(info->key_is_imported));
    json_object_set_new(document, "authority_is_behind", json_boolean(info->authority_is_behind));
    return document;
}

static void print(const flashstore_store_info *info, uint64_t objects, uint64_t bytes)
{
    text_line("Id:              %s", info->id);
    text_line("Storage:         %s", info->storage);
    text_line("Format version:  %" PRIu32, info->format_version);
    text_line("Page size:       %s", size_text(info->page_bytes).text);
    text_line("Sequence:        %" PRIu64, info->sequence);
    text_line("Lineages:        %" PRIu64, info->lineages);
    text_line("Snapshots:       %" PRIu64, info->snapshots);
    text_line("Packs:           %" PRIu64, info->packs);
    text_line("Pages:           %" PRIu64, info->pages);
    text_line("Snapshots' size: %s", size_text(info->logical_bytes).text);
    text_line("Stored size:     %s", size_text(info->stored_bytes).text);
    text_line("In the storage:  %s, in %s", size_text(bytes).text,
              count_text(objects, "object").text);
    text_line("Key:             number %" PRIu32 "%s", info->key_number,
              info->key_is_imported ? ", imported: it only reads" : "");
}

static flashstore_status show(cli_invocation *invocation, flashstore *store)
{
    flashstore_store_info info = {.struct_size = sizeof info};
    TRY(flashstore_stat(store, &info));
    uint64_t objects, bytes;
    TRY(flashstore_usage(store, &objects, &bytes));
    flashstore_encoded_usage encoded = {0};
    TRY(flashstore_usage_encoded(store, &encoded));
    if (invocation->json) {
        invocation->document = describe(&info, objects, bytes);
        encoded_describe(invocation->document, &encoded);
    } else {
        print(&info, objects, bytes);
        encoded_print(&encoded);
    }
    return FLASHSTORE_OK;
}

static flashstore_status run(cli_invocation *invocation)
{
    return command_with_store(invocation, FLASHSTORE_OPEN_READ_ONLY, show);
}

const cli_command stat_command = {
    .name = "stat",
    .operands = "STORE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "describe a store",
    .description =
        "Shows a store's id, page size, counts and sizes: those that its catalog lists,\n"
        "and what is in the storage, with all that waits for gc.",
    .run = run,
};
