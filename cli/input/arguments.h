/* Reading the command line. */
#ifndef CLI_INPUT_ARGUMENTS_H
#define CLI_INPUT_ARGUMENTS_H

#include "commands/command.h"

/* Fills a zeroed invocation, which then points into `arguments`, and reorders those. On success it
 * has a command with the right number of operands, or wants help or the version. Its `json` and, if
 * one was named, its command are set even after a failure, so that the error can suit them. */
MUST_CHECK flashstore_status arguments_parse(int count, char **arguments,
                                             cli_invocation *invocation);

#endif
