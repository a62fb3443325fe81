/* The program under the helper's init, which ends it if the supervisor dies. See helper/helper.h.
 */
#ifndef PROCESS_SUPERVISOR_PROGRAM_H
#define PROCESS_SUPERVISOR_PROGRAM_H

#include <sys/types.h>

#include "process/supervisor/streams.h"

/* Zeroed, there is none. */
typedef struct program {
    pid_t init;
    int link;   /* becomes readable when the program has ended */
    pid_t root; /* within the program's PID namespace; 0 if it has none */
    stream streams[STREAM_COUNT];
} program;

/* An id for the root of a new program. */
pid_t program_choose_root(void);

/* Starts init with the streams that are open, and under it `command`. Without one, init waits for
 * CRIU to restore the root. FLASHSTORE_UNSUPPORTED if the namespace for a `root` other than 0 is
 * not to be had; nothing has run then. */
MUST_CHECK flashstore_status program_start(program *self, pid_t root, char *const *command);

/* Signals the command or, with `to_group`, its process group. */
void program_signal(const program *self, int number, bool to_group);

bool program_has_ended(const program *self);

/* Kills all of its processes, without waiting. */
void program_kill(const program *self);

/* Kills what is left, and waits for that and for the output. Returns the exit status. */
int program_end(program *self);

#endif
