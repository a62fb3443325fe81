#include "input/arguments.h"

#include "commands/table.h"
#include "input/options.h"
#include "input/suggestion.h"

#include <getopt.h>
#include <string.h>

/* What getopt_long() returns. */
enum {
    FOUND_OPERAND = 1,
    FOUND_OPTION = 256 /* plus its option_id */
};

static flashstore_status refuse_option(const char *typed)
{
    if (optopt >= FOUND_OPTION)
        return FAIL_USAGE("--%s takes no value", options[optopt - FOUND_OPTION].name);

    const char *name = typed + strspn(typed, "-");
    word_suggestion guess = {.typed = name, .typed_length = strcspn(name, "=")};
    for (option_id id = 0; id < OPTION_COUNT; id++)
        suggestion_consider(&guess, options[id].name);
    if (guess.best)
        return FAIL_USAGE("there is no option %s; did you mean --%s?", typed, guess.best);
    return FAIL_USAGE("there is no option %s; put -- before operands that start with a dash",
                      typed);
}

static flashstore_status take_option(int found, const char *typed, cli_invocation *invocation,
                                     bool given[OPTION_COUNT])
{
    if (found == ':')
        return FAIL_USAGE("%s needs a value", typed);
    if (found == 'h' && strcmp(typed, "-h") == 0)
        found = FOUND_OPTION + OPTION_HELP;
    if (found < FOUND_OPTION)
        return refuse_option(typed);
    given[found - FOUND_OPTION] = true;
    return option_apply((option_id)(found - FOUND_OPTION), optarg, invocation);
}

/* Gathers the operands, the command's name among them, at the front of `arguments`. */
static flashstore_status take_options(int count, char **arguments, cli_invocation *invocation,
                                      bool given[OPTION_COUNT])
{
    struct option table[OPTION_COUNT + 1] = {0};
    for (int id = 0; id < OPTION_COUNT; id++)
        table[id] = (struct option){.name = options[id].name,
                                    .has_arg = options[id].value ? required_argument : no_argument,
                                    .val = FOUND_OPTION + id};

    invocation->operands = arguments + 1;
    flashstore_status status = FLASHSTORE_OK;
    while (optind < count) {
        const char *typed = arguments[optind];
        /* "-" returns operands in their places, whatever POSIXLY_CORRECT says. */
        int found = getopt_long(count, arguments, "-:h", table, NULL);
        if (found == -1)
            break;
        if (found == FOUND_OPERAND)
            invocation->operands[invocation->operand_count++] = optarg;
        else if (status == FLASHSTORE_OK)
            status = take_option(found, typed, invocation, given);
        else if (found == FOUND_OPTION + OPTION_JSON)
            invocation->json = true;
    }
    for (; optind < count; invocation->operands_after_dashes++)
        invocation->operands[invocation->operand_count++] = arguments[optind++];
    invocation->operands[invocation->operand_count] = NULL;
    return status;
}

static const char *take_operand(cli_invocation *invocation)
{
    if (invocation->operand_count == 0)
        return NULL;
    invocation->operand_count--;
    return *invocation->operands++;
}

/* "key" is followed by a second word. "key --help" shows the overview. */
static flashstore_status take_key_command(cli_invocation *invocation)
{
    const char *word = take_operand(invocation);
    char name[32];
    snprintf(name, sizeof name, "key %s", word ? word : "");
    if ((invocation->command = command_find(name)) || (!word && invocation->wants_help))
        return FLASHSTORE_OK;
    return FAIL_USAGE("key is followed by export, import, rotate, takeover or move");
}

static flashstore_status refuse_command(const char *name)
{
    word_suggestion guess = {.typed = name, .typed_length = strlen(name)};
    for (const cli_command *const *each = commands; *each; each++)
        suggestion_consider(&guess, (*each)->name);
    suggestion_consider(&guess, "key");
    suggestion_consider(&guess, "help");
    if (guess.best)
        return FAIL_USAGE("there is no command \"%s\"; did you mean %s?", name, guess.best);
    return FAIL_USAGE("there is no command \"%s\"", name);
}

static flashstore_status check_against_command(const cli_invocation *invocation,
                                               const bool given[OPTION_COUNT])
{
    const cli_command *command = invocation->command;
    for (option_id id = 0; id < OPTION_COUNT; id++)
        if (given[id] && !option_applies(id, command))
            return FAIL_USAGE("--%s is an option of %s, not of %s", options[id].name,
                              options[id].only_for[0]->name, command->name);

    if (command_keeps_nothing(invocation) && command != &forget_command)
        return FAIL_USAGE("%s always keeps its own snapshot: --keep takes 1 or more",
                          command->name);

    if (invocation->operand_count < command->min_operands)
        return FAIL_USAGE("%s needs %s", command->name, command->operands);
    if (invocation->operand_count > command->max_operands)
        return FAIL_USAGE("%s has no use for \"%s\"", command->name,
                          invocation->operands[command->max_operands]);
    /* Without the dashes, the options of COMMAND could be taken for ours. */
    if (command == &run_command &&
        invocation->operands_after_dashes + 2 != invocation->operand_count)
        return FAIL_USAGE("run needs -- after STORE and LINEAGE, and then the command");
    size_t checked = command == &run_command ? command->min_operands : invocation->operand_count;
    for (size_t i = 0; i < checked; i++)
        if (!*invocation->operands[i])
            return FAIL_USAGE("operand %zu of %s is empty", i + 1, command->name);
    return FLASHSTORE_OK;
}

flashstore_status arguments_parse(int count, char **arguments, cli_invocation *invocation)
{
    invocation->store_options.struct_size = sizeof invocation->store_options;
    invocation->retention.struct_size = sizeof invocation->retention;
    bool given[OPTION_COUNT] = {0};
    flashstore_status status = take_options(count, arguments, invocation, given);

    const char *name = take_operand(invocation);
    while (name && strcmp(name, "help") == 0) {
        invocation->wants_help = true;
        name = take_operand(invocation);
    }
    invocation->command = name ? command_find(name) : NULL;
    TRY(status);

    if (name && strcmp(name, "key") == 0)
        TRY(take_key_command(invocation));
    else if (name && !invocation->command)
        return refuse_command(name);
    if (invocation->wants_help || invocation->wants_version)
        return FLASHSTORE_OK;
    if (!name)
        return FAIL_USAGE("name a command");
    return check_against_command(invocation, given);
}
