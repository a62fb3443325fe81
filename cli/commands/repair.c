#include "commands/key_takeover.h"

#include "interrupt.h"
#include "output/document.h"
#include "output/problems.h"
#include "output/text.h"

#include <inttypes.h>

static void print(const flashstore_repair_result *result)
{
    if (result->damaged_objects + result->damaged_snapshots + result->rescued_pages == 0) {
        text_line("All is authentic: there is nothing to repair.");
        return;
    }
    text_line("Found %s damaged, dropped %s and rescued %s.",
              count_text(result->damaged_objects, "object").text,
              count_text(result->dropped_packs, "pack").text,
              count_text(result->rescued_pages, "page").text);
    if (result->damaged_snapshots == 0)
        text_line("Every snapshot can be restored.");
    else
        text_line(
            "%s cannot be restored whole. Saving the same data again heals lost pages; forget "
            "a snapshot that has lost a manifest.",
            count_text(result->damaged_snapshots, "snapshot").text);
}

static flashstore_status repair(cli_invocation *invocation, flashstore *store)
{
    interrupt_catch();
    problem_printer printer = {.bar = progress_start("Repairing")};
    if (invocation->json)
        printer.problems = document_set_array(invocation->document, "problems");
    const flashstore_repair_options options = {.struct_size = sizeof options,
                                               .progress = problems_show_progress,
                                               .report = problems_print,
                                               .context = &printer,
                                               .force = invocation->force};
    flashstore_repair_result result = {.struct_size = sizeof result};
    flashstore_status status = flashstore_repair(store, &options, &result);
    progress_clear(&printer.bar);
    if (status == FLASHSTORE_IO && !invocation->force)
        invocation->hint = "what cannot be read may be whole, and was kept; --force gives it up";
    TRY(status);
    if (!invocation->json) {
        print(&result);
        return FLASHSTORE_OK;
    }
    document_set_count(invocation->document, "damaged_objects", result.damaged_objects);
    document_set_count(invocation->document, "dropped_packs", result.dropped_packs);
    document_set_count(invocation->document, "rescued_pages", result.rescued_pages);
    document_set_count(invocation->document, "damaged_snapshots", result.damaged_snapshots);
    return FLASHSTORE_OK;
}

/* An imported key must not come to own a store by a repair, so the library is asked to refuse that.
 */
static flashstore_status rebuild_lost_catalog(cli_invocation *invocation)
{
    flashstore_options store_options = invocation->store_options;
    store_options.mode = FLASHSTORE_OPEN_READ_ONLY;
    flashstore *store;
    flashstore_status status = flashstore_open(invocation->operands[0], &store_options, &store);
    flashstore_close(store);
    if (status != FLASHSTORE_DAMAGED)
        return FLASHSTORE_OK;
    const flashstore_takeover_options options = {
        .struct_size = sizeof options, .force = true, .only_as_owner = true};
    return command_take_over(invocation, &options);
}

static flashstore_status run(cli_invocation *invocation)
{
    if (invocation->json)
        invocation->document = document_success();
    if (invocation->force)
        TRY(rebuild_lost_catalog(invocation));
    return command_with_store(invocation, FLASHSTORE_OPEN_EXISTING, repair);
}

const cli_command repair_command = {
    .name = "repair",
    .operands = "STORE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "set damage aside",
    .description =
        "Verifies the store, rescues the good pages of damaged packs, writes the catalog afresh\n"
        "and names the snapshots that stay affected. The next save of a lost page heals them.\n"
        "--force also gives up what cannot be read, and rebuilds a lost catalog from the packs\n"
        "and manifests.",
    .run = run,
};
