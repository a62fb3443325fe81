/* The part of key takeover that a forced repair needs too. */
#ifndef CLI_COMMANDS_KEY_TAKEOVER_H
#define CLI_COMMANDS_KEY_TAKEOVER_H

#include "commands/command.h"

/* Takes over the store that the first operand names, and reports the snapshots that it recovers.
 * Under --json the invocation has its document already. */
MUST_CHECK flashstore_status command_take_over(cli_invocation *invocation,
                                               const flashstore_takeover_options *options);

#endif
