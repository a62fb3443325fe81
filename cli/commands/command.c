#include "commands/command.h"

#include <string.h>

const cli_command *const commands[] = {
    &init_command, &save_command,   &restore_command, &list_command,   &diff_command,
    &stat_command, &verify_command, &scrub_command,   &doctor_command, NULL};

const cli_command *command_find(const char *name)
{
    for (const cli_command *const *each = commands; *each; each++)
        if (strcmp((*each)->name, name) == 0)
            return *each;
    return NULL;
}

flashstore_status command_with_store(cli_invocation *invocation, flashstore_mode mode,
                                     flashstore_status (*work)(cli_invocation *, flashstore *))
{
    flashstore_options options = invocation->store_options;
    options.mode = mode;
    flashstore *store;
    TRY(flashstore_open(invocation->operands[0], &options, &store));
    flashstore_status status = work(invocation, store);
    flashstore_close(store);
    return status;
}
