/* key export, import and rotate. */
#include "commands/command.h"

#include "key_file.h"
#include "output/document.h"
#include "output/text.h"

#include <string.h>
#include <unistd.h>

/* The key's file is the second operand. "-" means the standard stream. So does a missing operand,
 * unless that stream is a terminal. */
static flashstore_status choose_file(const cli_invocation *invocation, int stream,
                                     const char **path)
{
    *path = invocation->operand_count > 1 ? invocation->operands[1] : "-";
    if (invocation->operand_count == 1 && isatty(stream))
        return FAIL_USAGE("name the key's file, or - for this terminal");
    return FLASHSTORE_OK;
}

static void report(cli_invocation *invocation, const char *line)
{
    if (invocation->json)
        invocation->document = document_success();
    else
        text_line("%s", line);
}

static flashstore_status export_key(cli_invocation *invocation, flashstore *store)
{
    const char *path;
    char *key;
    TRY(choose_file(invocation, STDOUT_FILENO, &path));
    TRY(flashstore_key_export(store, &key));
    flashstore_status status = FLASHSTORE_OK;
    if (strcmp(path, "-") != 0)
        status = key_file_write(path, key, store, invocation->force);
    else if (invocation->json)
        document_set_text(invocation->document = document_success(), "key", key);
    else
        puts(key);
    flashstore_key_free(key);
    if (status == FLASHSTORE_OK && strcmp(path, "-") != 0)
        report(invocation,
               "Exported the key. Keep it secret, and export it again after each rotation.");
    return status;
}

static flashstore_status run_export(cli_invocation *invocation)
{
    return command_with_store(invocation, FLASHSTORE_OPEN_READ_ONLY, export_key);
}

static flashstore_status run_import(cli_invocation *invocation)
{
    const char *path;
    char *key;
    TRY(choose_file(invocation, STDIN_FILENO, &path));
    TRY(key_file_read(path, &key));
    flashstore_status status =
        flashstore_key_import(invocation->operands[0], &invocation->store_options, key);
    key_file_free(key);
    TRY(status);
    report(invocation, "Imported the key. It only reads.");
    return FLASHSTORE_OK;
}

static flashstore_status rotate(cli_invocation *invocation, flashstore *store)
{
    TRY(flashstore_key_rotate(store));
    command_note_effect(invocation, "the key was rotated");
    report(invocation, "Rotated the key. Export it again: earlier exports open nothing that is "
                       "written from now on.");
    return FLASHSTORE_OK;
}

static flashstore_status run_rotate(cli_invocation *invocation)
{
    return command_with_store(invocation, FLASHSTORE_OPEN_EXISTING, rotate);
}

const cli_command key_export_command = {
    .name = "key export",
    .operands = "STORE [FILE]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "write a store's key",
    .description =
        "Writes the store's key, as a line of text, to a new FILE of mode 0600 or to standard\n"
        "output. With it another machine can read the store, or take it over if the authority is\n"
        "lost. --force replaces a FILE that exists.",
    .run = run_export,
};

const cli_command key_import_command = {
    .name = "key import",
    .operands = "STORE [FILE]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "read another machine's store",
    .description =
        "Puts an exported key, from FILE or standard input, in this authority. The store can then\n"
        "be read here, as the storage shows it: never older than the export, but the storage\n"
        "could hide later snapshots.",
    .run = run_import,
};

const cli_command key_rotate_command = {
    .name = "key rotate",
    .operands = "STORE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "use a new key from now on",
    .description =
        "Draws a new key for what is written from now on, and rewrites nothing. Export the key\n"
        "again afterwards. To revoke a key, init a new store and copy the snapshots to it.",
    .run = run_rotate,
};
