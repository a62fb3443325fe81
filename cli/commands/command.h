/* The commands. To add one, define it in a file of its own, declare it here and list it in
 * table.c; the parser and the help follow from that. */
#ifndef CLI_COMMANDS_COMMAND_H
#define CLI_COMMANDS_COMMAND_H

#include "failure.h"
#include "input/labels.h"
#include "input/snapshot_name.h"

#include <jansson.h>

typedef struct cli_command cli_command;

/* One run of the program. */
typedef struct cli_invocation {
    const cli_command *command;
    char **operands; /* those after the command's name, and then NULL; only a COMMAND's are empty */
    size_t operand_count;
    size_t operands_after_dashes;
    flashstore_options store_options;
    flashstore_gc_options gc_options;
    flashstore_retention retention;
    bool has_retention;
    flashstore_encoding encoding;
    typed_labels labels;
    bool pins;
    chosen_rank rank;
    const char *part_path;
    const char *selection;        /* the part of a state to export */
    const char *target_authority; /* these two are for the copy command */
    const char *target_known_as;
    uint64_t every_seconds;
    bool resumes;
    int exit_status; /* of a command that succeeds */
    bool follows;
    bool json;
    bool force;
    bool wants_help;
    bool wants_version;
    /* Under --json a command prints nothing, and leaves its result here. A command that fails may
     * leave an object, to which main() adds the status and the message. */
    json_t *document;
    const char *hint; /* the way out of a failure, in this program's terms, or NULL */
    char lasting_effect[FLASHSTORE_MAX_LINEAGE_NAME_BYTES + 64];
} cli_invocation;

struct cli_command {
    const char *name; /* one word, or two */
    const char *operands;
    size_t min_operands;
    size_t max_operands;
    const char *summary;
    const char *description;
    flashstore_status (*run)(cli_invocation *invocation);
};

extern const cli_command init_command, save_command, commit_command, copy_command, restore_command,
    export_command, list_command, diff_command, stat_command, verify_command, scrub_command,
    label_command, pin_command, unpin_command, forget_command, gc_command, repair_command,
    key_export_command, key_import_command, key_rotate_command, key_takeover_command,
    key_move_command, run_command, checkpoint_command, suspend_command, wake_command,
    doctor_command;

/* Whether --keep 0 is the only retention option. The library would take that to mean keeping
 * everything. */
bool command_keeps_nothing(const cli_invocation *invocation);

/* Records a lasting change that the command has made. If writing the output fails, this text goes
 * to standard error, so that nobody takes the exit status to mean that nothing happened. */
void command_note_effect(cli_invocation *invocation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Opens the store that the first operand names. Warns if the authority is behind the store. */
MUST_CHECK flashstore_status command_open_store(cli_invocation *invocation, flashstore_mode mode,
                                                flashstore **store);

/* Opens that store, runs `work` on it, and closes it. */
MUST_CHECK flashstore_status command_with_store(cli_invocation *invocation, flashstore_mode mode,
                                                flashstore_status (*work)(cli_invocation *,
                                                                          flashstore *));

#endif
