#include "output/help.h"

#include <string.h>

#include "commands/table.h"
#include "input/options.h"
#include "output/document.h"

static void print_form(FILE *stream, const cli_command *command)
{
    /* An option that follows "--" would go to the program that is run. */
    const char *operands = command->operands, *rest = strstr(operands, " -- ");
    int length = (int)(rest ? (size_t)(rest - operands) : strlen(operands));
    fprintf(stream, "Usage: flashstore %s%s%.*s [OPTION...]%s\n", command->name, length ? " " : "",
            length, operands, operands + length);
}

static void print_options(const cli_command *command)
{
    printf("\nOptions, anywhere on the line until --:\n");
    for (option_id id = 0; id < OPTION_COUNT; id++) {
        if (!option_applies(id, command))
            continue;
        const option_description *option = &options[id];
        char form[32];
        snprintf(form, sizeof form, "--%s %s", option->name, option->value ? option->value : "");
        printf("  %-24s%s\n", form, option->summary);
    }
}

static void print_overview(void)
{
    printf("flashstore keeps encrypted, deduplicated snapshots in storage that nobody has to "
           "trust.\n\nUsage: flashstore COMMAND [OPERAND...] [OPTION...]\n\nCommands:\n");
    for (const cli_command *const *each = commands; *each; each++)
        printf("  %-14s%-42s%s\n", (*each)->name, (*each)->operands, (*each)->summary);
    print_options(NULL);
    printf("\nSTORE is a folder, a file:// URL, s3://BUCKET/PREFIX or rocksdb://PATH.\n"
           "A LINEAGE is a named series of snapshots, whose generations count from 1.\n"
           "`flashstore help COMMAND` says more.\n\n"
           "Exit status: 0 done, 1 failed, 2 usage, 3 damaged or tampered with,\n"
           "4 rolled back or substituted.\n");
}

static json_t *describe_commands(const cli_command *only)
{
    json_t *document = document_success();
    json_t *list = document_set_array(document, "commands");
    for (const cli_command *const *each = commands; *each; each++) {
        if (only && only != *each)
            continue;
        json_t *item = document_append(list);
        document_set_text(item, "name", (*each)->name);
        document_set_text(item, "operands", (*each)->operands);
        document_set_text(item, "description", (*each)->description);
    }
    return document;
}

void help_show(cli_invocation *invocation)
{
    const cli_command *command = invocation->command;
    if (invocation->json) {
        invocation->document = describe_commands(command);
    } else if (command) {
        print_form(stdout, command);
        printf("\n%s\n", command->description);
        print_options(command);
    } else {
        print_overview();
    }
}

void help_show_version(cli_invocation *invocation)
{
    if (!invocation->json) {
        printf("flashstore %s\n", flashstore_version());
        return;
    }
    invocation->document = document_success();
    document_set_text(invocation->document, "version", flashstore_version());
}

void help_show_usage(const cli_command *command)
{
    if (command) {
        print_form(stderr, command);
        fprintf(stderr, "See `flashstore help %s`.\n", command->name);
        return;
    }
    fputs("Usage: flashstore COMMAND [OPERAND...] [OPTION...]\nCommands:", stderr);
    for (const cli_command *const *each = commands; *each; each++)
        fprintf(stderr, "%s %s", each == commands ? "" : ",", (*each)->name);
    fputs("\nSee `flashstore --help`.\n", stderr);
}
