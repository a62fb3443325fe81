#include "commands/command.h"

#include "output/document.h"
#include "output/text.h"

#include <string.h>
#include <strings.h>

static flashstore_status announce(cli_invocation *invocation, flashstore *store)
{
    flashstore_store_info info = {.struct_size = sizeof info};
    TRY(flashstore_stat(store, &info));
    const char *location = invocation->operands[0];
    const char *authority = flashstore_authority_location(store);
    command_note_effect(invocation, "the store was created");

    if (invocation->json) {
        json_t *document = invocation->document = document_success();
        document_set_text(document, "store", location);
        document_set_text(document, "id", info.id);
        document_set_count(document, "page_bytes", info.page_bytes);
        document_set_text(document, "authority", authority);
        return FLASHSTORE_OK;
    }
    text_line("Created the store %s, with pages of %s.", location, size_text(info.page_bytes).text);
    if (!authority)
        return FLASHSTORE_OK;
    bool is_secret = strncmp(authority, "secret://", strlen("secret://")) == 0;
    text_line("Its keys are %s %s", is_secret ? "beside it, wrapped by" : "kept in", authority);
    if (*authority != '/' && !is_secret)
        return FLASHSTORE_OK;
    text_line(
        "Without them nothing can be restored: run flashstore key export, and keep that file");
    text_line("apart from the store.");
    return FLASHSTORE_OK;
}

static flashstore_status run(cli_invocation *invocation)
{
    if (strncasecmp(invocation->operands[0], "memory://", 9) == 0)
        text_note("a memory:// store ends with this process, keys and all");
    return command_with_store(invocation, FLASHSTORE_CREATE_NEW, announce);
}

const cli_command init_command = {
    .name = "init",
    .operands = "STORE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "create a store",
    .description = "Creates a store, and its keys in the authority. Refuses if a store is there.\n"
                   "Without the keys nothing can be restored: keep a copy with key export.",
    .run = run,
};
