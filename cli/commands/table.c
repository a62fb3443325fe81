#include "commands/table.h"

#include <string.h>

const cli_command *const commands[] = {
    &init_command,         &save_command,       &commit_command,     &restore_command,
    &export_command,       &list_command,       &diff_command,       &stat_command,
    &verify_command,       &scrub_command,      &label_command,      &pin_command,
    &unpin_command,        &forget_command,     &gc_command,         &copy_command,
    &repair_command,       &key_export_command, &key_import_command, &key_rotate_command,
    &key_takeover_command, &key_move_command,   &run_command,        &checkpoint_command,
    &suspend_command,      &wake_command,       &doctor_command,     NULL};

const cli_command *command_find(const char *name)
{
    for (const cli_command *const *each = commands; *each; each++)
        if (strcmp((*each)->name, name) == 0)
            return *each;
    return NULL;
}
