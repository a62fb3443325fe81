#include "commands/command.h"

#include "input/snapshot_name.h"
#include "interrupt.h"
#include "output/document.h"
#include "output/progress.h"
#include "output/text.h"
#include "save/part_file.h"
#include "save/sources.h"
#include "save/walk.h"
#include "small_file.h"

#include <inttypes.h>

typedef struct save_job {
    excluded_folders exclusions;
    file_tree tree;
    source_files *sources;
    progress_bar bar;
    bool has_checked; /* since the library last read */
    /* The reason why watch() cancelled the save. The library would report only that it was
     * cancelled. */
    flashstore_status cancel_status;
    char cancel_message[5120];
} save_job;

/* The library first reports that all bytes are done after its last read and before the commit,
 * which is the moment to check that the files are unchanged. */
static bool watch(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    save_job *save = context;
    if (!progress_update(&save->bar, done_bytes, total_bytes))
        return false;
    bool had_checked = save->has_checked;
    save->has_checked = done_bytes == total_bytes;
    if (had_checked || !save->has_checked)
        return true;
    save->cancel_status = sources_check_unchanged(save->sources);
    if (save->cancel_status != FLASHSTORE_OK)
        snprintf(save->cancel_message, sizeof save->cancel_message, "%s",
                 flashstore_error_message());
    return save->cancel_status == FLASHSTORE_OK;
}

static void report(cli_invocation *invocation, const save_job *save, const flashstore_stats *stats)
{
    const char *lineage = invocation->operands[1];
    size_t files = tree_file_count(&save->tree);
    uint64_t bytes = tree_bytes(&save->tree);
    double seconds = progress_seconds(&save->bar);
    char subject[FLASHSTORE_MAX_LINEAGE_NAME_BYTES + 32];
    if (invocation->part_path)
        snprintf(subject, sizeof subject, "rank %u's part of %s", invocation->rank.number, lineage);
    else
        snprintf(subject, sizeof subject, "%s@%" PRIu64, lineage, stats->generation);
    command_note_effect(invocation, "%s was %s", subject,
                        invocation->part_path ? "saved" : "committed");
    if (!invocation->json) {
        text_line("Saved %s: %s, %s, in %.2f s; the store grew by %s.", subject,
                  count_text(files, "file").text, size_text(bytes).text, seconds,
                  size_text(stats->storage_bytes).text);
        return;
    }
    json_t *document = invocation->document = document_success();
    document_set_snapshot(document, lineage, stats->generation);
    document_set_count(document, "files", files);
    document_set_count(document, "folders", save->tree.count - files);
    document_set_count(document, "bytes", bytes);
    document_set_count(document, "changed_bytes", stats->changed_bytes);
    document_set_count(document, "added_bytes", stats->storage_bytes);
    json_object_set_new(document, "seconds", json_real(seconds));
}

static flashstore_status save_paths(cli_invocation *invocation, flashstore_lineage *lineage,
                                    save_job *save)
{
    TRY(flashstore_lineage_label(lineage, invocation->labels.items, invocation->labels.count,
                                 invocation->pins));
    TRY(walk_paths(invocation->operands + 2, invocation->operand_count - 2, &save->exclusions,
                   &save->tree));
    TRY(sources_create(&save->tree, &save->sources));
    TRY(sources_add_to(save->sources, lineage));
    TRY(flashstore_lineage_retain(lineage, &invocation->retention));
    TRY(flashstore_lineage_encode(lineage, &invocation->encoding));

    const flashstore_save_options options = {.progress = watch, .context = save};
    flashstore_part part = {0};
    flashstore_status status = invocation->part_path
                                   ? flashstore_save_part(lineage, &options, &part)
                                   : flashstore_save(lineage, &options, NULL);
    progress_clear(&save->bar);
    if (save->cancel_status != FLASHSTORE_OK)
        return flashstore_fail(save->cancel_status, "%s", save->cancel_message);
    TRY(status);
    if (invocation->part_path)
        TRY(small_file_write(invocation->part_path, part.bytes, part.size, true));
    report(invocation, save, flashstore_lineage_stats(lineage));
    return FLASHSTORE_OK;
}

static flashstore_status save_to(cli_invocation *invocation, flashstore *store)
{
    TRY(snapshot_name_check_lineage(invocation->operands[1], store));
    interrupt_catch();
    flashstore_lineage *lineage;
    TRY(flashstore_lineage_open_rank(store, invocation->operands[1], invocation->rank.number,
                                     invocation->part_path ? invocation->rank.count : 1, &lineage));
    save_job save = {.exclusions = exclusions_of_store(store), .bar = progress_start("Saving")};
    flashstore_status status = save_paths(invocation, lineage, &save);
    flashstore_lineage_close(lineage);
    sources_destroy(save.sources);
    tree_free(&save.tree);
    return status;
}

static flashstore_status run(cli_invocation *invocation)
{
    if ((invocation->part_path || invocation->rank.is_given) &&
        (!invocation->part_path || invocation->rank.count == 0))
        return FAIL_USAGE("a rank of a group needs both --rank R/N and --part FILE");
    if (invocation->part_path && invocation->has_retention)
        return FAIL_USAGE("a group's --keep and --keep-within go with its commit");
    if (invocation->part_path)
        TRY(part_file_clear(invocation->part_path));
    return command_with_store(invocation, FLASHSTORE_OPEN_EXISTING, save_to);
}

const cli_command save_command = {
    .name = "save",
    .operands = "STORE LINEAGE PATH...",
    .min_operands = 3,
    .max_operands = SIZE_MAX,
    .summary = "save files and folders",
    .description =
        "Saves the PATHs as the lineage's next generation, each under its last component, and\n"
        "stores only the pages that the store lacks. Symbolic links are followed. If a file\n"
        "changes meanwhile, nothing is committed.",
    .run = run,
};
