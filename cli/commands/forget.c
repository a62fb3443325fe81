#include "commands/command.h"

#include "input/snapshot_name.h"
#include "output/document.h"
#include "output/text.h"

#include <inttypes.h>

static void report(cli_invocation *invocation, const flashstore_listing *forgotten)
{
    size_t count = flashstore_listing_count(forgotten);
    command_note_effect(invocation, "it forgot %s", count_text(count, "snapshot").text);
    if (invocation->json) {
        document_set_snapshots(invocation->document = document_success(), "forgotten", forgotten);
        return;
    }
    const flashstore_snapshot_info *info;
    for (size_t i = 0; (info = flashstore_listing_at(forgotten, i)); i++)
        text_line("Forgot %s@%" PRIu64 ".", info->lineage, info->generation);
    if (count == 0)
        text_line("There is nothing to forget.");
    else if (!invocation->has_retention)
        text_line("Run gc to get the space back.");
}

static flashstore_status forget(cli_invocation *invocation, flashstore *store)
{
    const char *typed = invocation->operands[1];
    flashstore_listing *forgotten;
    if (!invocation->has_retention) {
        snapshot_name name;
        TRY(snapshot_name_parse(typed, &name));
        if (!name.has_generation)
            return FAIL_USAGE("say what to forget: %s@GENERATION, or all but some with --keep or "
                              "--keep-within",
                              typed);
        /* The library takes the highest number to mean all. */
        if (name.generation == FLASHSTORE_EVERY_GENERATION)
            return FAIL(FLASHSTORE_NOT_FOUND, "there is no snapshot %s", typed);
        TRY(flashstore_forget(store, name.lineage, name.generation, &forgotten));
    } else if (snapshot_name_check_lineage(typed, store) != FLASHSTORE_OK) {
        return FAIL_USAGE("--keep and --keep-within go with a lineage, not with \"%s\"", typed);
    } else if (command_keeps_nothing(invocation)) {
        TRY(flashstore_forget(store, typed, FLASHSTORE_EVERY_GENERATION, &forgotten));
    } else {
        TRY(flashstore_retain(store, typed, &invocation->retention, &forgotten));
    }
    report(invocation, forgotten);
    flashstore_listing_close(forgotten);
    return FLASHSTORE_OK;
}

static flashstore_status run(cli_invocation *invocation)
{
    return command_with_store(invocation, FLASHSTORE_OPEN_EXISTING, forget);
}

const cli_command forget_command = {
    .name = "forget",
    .operands = "STORE LINEAGE[@GENERATION]",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "unlist snapshots",
    .description =
        "Forgets one snapshot or, with --keep or --keep-within, all of a lineage's that neither\n"
        "keeps. The newest then stays, unless --keep is 0, and a pinned one always does. The\n"
        "others stay whole, and no generation is used again. --keep and --keep-within free the\n"
        "space; otherwise gc does.",
    .run = run,
};
