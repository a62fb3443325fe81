/* The socket on which a supervisor takes requests. It is in the abstract namespace, so it ends with
 * its supervisor. Any user can take any name there, so the name starts with a hash of the store and
 * the lineage, and ends at random. It is found in the kernel's list, and each side checks the
 * other's user. */
#ifndef PROCESS_SUPERVISOR_CONTROL_H
#define PROCESS_SUPERVISOR_CONTROL_H

#include "process/failure.h"
#include "process/process.h"

/* FLASHSTORE_EXISTS if the lineage has a supervisor already. */
MUST_CHECK flashstore_status control_listen(const char *location, const char *lineage,
                                            int *listener);

/* Returns the connection of a request, or -1 if none is to be answered. */
int control_accept(int listener, process_request *request);

/* Sends `status` with this thread's error message, and closes the connection. */
void control_answer(int link, flashstore_status status, const process_report *report);

#endif
