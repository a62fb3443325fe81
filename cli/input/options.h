/* The table of options, and what each does to an invocation. */
#ifndef CLI_INPUT_OPTIONS_H
#define CLI_INPUT_OPTIONS_H

#include "commands/command.h"

typedef enum option_id {
    OPTION_PAGE_SIZE,
    OPTION_FORCE,
    OPTION_SELECT,
    OPTION_EVERY,
    OPTION_RESUME,
    OPTION_KEEP,
    OPTION_KEEP_WITHIN,
    OPTION_LABEL,
    OPTION_PIN,
    OPTION_NOW,
    OPTION_GRACE,
    OPTION_RANK,
    OPTION_PART,
    OPTION_COMPRESS,
    OPTION_DELTAS,
    OPTION_FOLLOW,
    OPTION_TO_AUTHORITY,
    OPTION_TO_KNOWN_AS,
    OPTION_JSON,
    OPTION_AUTHORITY,
    OPTION_KNOWN_AS,
    OPTION_THREADS,
    OPTION_MEMORY,
    OPTION_REQUIRE_CONFIDENTIAL,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT
} option_id;

typedef struct option_description {
    const char *name;
    const char *value; /* what the help calls its value, or NULL if it takes none */
    const char *summary;
    const cli_command *only_for[7]; /* ends with a NULL; empty if every command takes it */
} option_description;

extern const option_description options[OPTION_COUNT];

/* Whether `command` takes the option or, if `command` is NULL, whether every command does. */
bool option_applies(option_id id, const cli_command *command);

/* Checks `value`, which must outlive the invocation, and records the option. */
MUST_CHECK flashstore_status option_apply(option_id id, const char *value,
                                          cli_invocation *invocation);

#endif
