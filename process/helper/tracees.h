/* The program's threads that this process traces for CRIU. For x86-64. */
#ifndef PROCESS_HELPER_TRACEES_H
#define PROCESS_HELPER_TRACEES_H

#include "process/helper/requests.h"

bool tracees_have(pid_t thread);

/* request_forward(), which also keeps what it takes to undo the request. */
long tracees_forward(const ptrace_request *request);

/* Takes what waitpid() has said of a thread. False if that has ended or crashed while it ran CRIU's
 * code, so that CRIU may wait for ever. */
bool tracees_note(pid_t thread, int status);

/* waitpid() for CRIU, of one thread or with -1 of any. Returns 0 if there is nothing to tell yet.
 */
pid_t tracees_report(pid_t thread, int *status);

/* Whether CRIU has changed any thread. */
bool tracees_are_changed(void);

/* Stops all that were changed, and undoes the changes. A process for which that fails is killed. */
void tracees_put_back(void);

/* Lets all go on. */
void tracees_release(void);

#endif
