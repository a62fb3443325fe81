#include "commands/command.h"

#include "output/document.h"
#include "output/text.h"

static flashstore_status announce(cli_invocation *invocation, flashstore *store)
{
    const char *authority = flashstore_authority_location(store);
    if (invocation->json) {
        document_set_text(invocation->document = document_success(), "authority", authority);
        return FLASHSTORE_OK;
    }
    text_line("The keys are now in %s: name that in FLASHSTORE_AUTHORITY.", authority);
    text_line("Delete any backup of the old authority, which still holds them.");
    return FLASHSTORE_OK;
}

static flashstore_status run(cli_invocation *invocation)
{
    const flashstore_move_options to = {
        .struct_size = sizeof to, .authority = invocation->operands[1], .force = invocation->force};
    TRY(flashstore_key_move(invocation->operands[0], &invocation->store_options, &to));
    command_note_effect(invocation, "the keys were moved");
    invocation->store_options.authority = to.authority;
    return command_with_store(invocation, FLASHSTORE_OPEN_READ_ONLY, announce);
}

const cli_command key_move_command = {
    .name = "key move",
    .operands = "STORE AUTHORITY",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "hand a store to another authority",
    .description =
        "Moves the store's keys and root from this authority to AUTHORITY, such as\n"
        "secret:///PATH or vault://MOUNT/PATH. It freezes them here first, so that the two can\n"
        "never both commit.\n"
        "If it is cut short, run it again. --force sends such a move to another AUTHORITY: use\n"
        "that only if the first is gone for good.",
    .run = run,
};
