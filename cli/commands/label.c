/* label, pin and unpin. */
#include "commands/command.h"

#include "output/document.h"
#include "output/text.h"

#include <inttypes.h>

static flashstore_status change(cli_invocation *invocation, flashstore *store)
{
    snapshot_name name;
    TRY(snapshot_name_parse(invocation->operands[1], &name));
    uint64_t generation = name.generation;
    if (generation == FLASHSTORE_LATEST)
        TRY(flashstore_latest_generation(store, name.lineage, &generation));

    const typed_labels *labels = &invocation->labels;
    bool pins = invocation->command == &pin_command;
    TRY(labels->count > 0
            ? flashstore_relabel(store, name.lineage, generation, labels->items, labels->count)
            : flashstore_pin(store, name.lineage, generation, pins));
    const char *outcome = labels->count > 0 ? "labelled" : pins ? "pinned" : "not pinned";
    command_note_effect(invocation, "%s@%" PRIu64 " is %s", name.lineage, generation, outcome);
    if (invocation->json)
        document_set_snapshot(invocation->document = document_success(), name.lineage, generation);
    else
        text_line("%s.", invocation->lasting_effect);
    return FLASHSTORE_OK;
}

static flashstore_status run(cli_invocation *invocation)
{
    for (size_t i = 2; i < invocation->operand_count; i++)
        TRY(typed_labels_add(&invocation->labels, invocation->operands[i], true));
    return command_with_store(invocation, FLASHSTORE_OPEN_EXISTING, change);
}

const cli_command label_command = {
    .name = "label",
    .operands = "STORE LINEAGE[@GENERATION] NAME=VALUE...",
    .min_operands = 3,
    .max_operands = SIZE_MAX,
    .summary = "change a snapshot's labels",
    .description =
        "Adds or replaces labels, which list shows. NAME= removes one. A snapshot has at\n"
        "most 16, each with a name of up to 63 bytes and a value of up to 255.",
    .run = run,
};

const cli_command pin_command = {
    .name = "pin",
    .operands = "STORE LINEAGE[@GENERATION]",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "keep a snapshot",
    .description =
        "Keeps a snapshot until it is unpinned. --keep and --keep-within pass over it, and\n"
        "forget refuses it.",
    .run = run,
};

const cli_command unpin_command = {
    .name = "unpin",
    .operands = "STORE LINEAGE[@GENERATION]",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "let a snapshot be forgotten again",
    .description = "Takes a snapshot's pin away. That forgets nothing by itself.",
    .run = run,
};
