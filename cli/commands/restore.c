#include "commands/command.h"

#include "interrupt.h"
#include "output/document.h"
#include "output/text.h"
#include "restore/extract.h"
#include "restore/plan.h"
#include "tree/contents.h"

#include <inttypes.h>

typedef struct restore_job {
    snapshot_contents contents;
    file_tree plan;
    restore_destination *destination;
    progress_bar bar;
} restore_job;

static void report(cli_invocation *invocation, const restore_job *restore)
{
    const flashstore_snapshot_info *info = restore->contents.info;
    const char *folder = invocation->operands[2];
    size_t files = tree_file_count(&restore->plan);
    uint64_t bytes = tree_bytes(&restore->plan);
    double seconds = progress_seconds(&restore->bar);
    command_note_effect(invocation, "%s@%" PRIu64 " was restored", info->lineage, info->generation);
    if (!invocation->json) {
        text_line("Restored %s@%" PRIu64 " to %s: %s, %s, in %.2f s.", info->lineage,
                  info->generation, folder, count_text(files, "file").text, size_text(bytes).text,
                  seconds);
        return;
    }
    json_t *document = invocation->document = document_success();
    document_set_snapshot(document, info->lineage, info->generation);
    document_set_text(document, "directory", folder);
    document_set_count(document, "files", files);
    document_set_count(document, "folders", restore->plan.count - files);
    document_set_count(document, "bytes", bytes);
    json_object_set_new(document, "seconds", json_real(seconds));
}

static flashstore_status restore_files(cli_invocation *invocation, flashstore *store,
                                       restore_job *restore)
{
    snapshot_name name;
    TRY(snapshot_name_parse(invocation->operands[1], &name));
    name.rank = invocation->rank;
    if (name.rank.is_given && name.generation == FLASHSTORE_LATEST)
        return FAIL_USAGE(
            "with --rank, name the generation, so that every rank restores the same one");
    TRY(contents_open(store, &name, &restore->contents));
    TRY(plan_restore(&restore->contents.tree, invocation->operands + 3,
                     invocation->operand_count - 3, &restore->plan));

    interrupt_catch();
    const excluded_folders exclusions = exclusions_of_store(store);
    TRY(destination_open(invocation->operands[2], &restore->plan, &exclusions, invocation->force,
                         &restore->destination));
    flashstore_status status = extract_files(store, restore->contents.snapshot, &restore->plan,
                                             restore->destination, &restore->bar);
    progress_clear(&restore->bar);
    TRY(status);
    TRY(destination_publish(restore->destination));
    report(invocation, restore);
    return FLASHSTORE_OK;
}

static flashstore_status restore_from(cli_invocation *invocation, flashstore *store)
{
    restore_job restore = {.bar = progress_start("Restoring")};
    flashstore_status status = restore_files(invocation, store, &restore);
    destination_close(restore.destination);
    tree_free(&restore.plan);
    contents_close(&restore.contents);
    return status;
}

static flashstore_status run(cli_invocation *invocation)
{
    return command_with_store(invocation, FLASHSTORE_OPEN_READ_ONLY, restore_from);
}

const cli_command restore_command = {
    .name = "restore",
    .operands = "STORE LINEAGE[@GENERATION] DIR [NAME...]",
    .least_operands = 3,
    .most_operands = SIZE_MAX,
    .summary = "write a snapshot's files",
    .description =
        "Writes a snapshot, by default the newest, into DIR, which it creates. NAMEs pick some of\n"
        "its files or folders. Files get their names only once all are complete. A snapshot that\n"
        "a program saved gives a file for each region and blob. --force replaces files that exist.",
    .run = run,
};
