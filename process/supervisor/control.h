/* The socket on which a supervisor takes requests. It is in the abstract namespace, so it ends with
 * its supervisor. Any user can take any name there, so the name starts with a hash of the store and
 * the lineage, and ends at random. It is found in the kernel's list, and each side checks the
 * other's user. */
#ifndef PROCESS_SUPERVISOR_CONTROL_H
#define PROCESS_SUPERVISOR_CONTROL_H

#include <pthread.h>

#include "process/failure.h"
#include "process/process.h"

typedef struct control {
    int listener;
    int admitted[2]; /* a pipe, whose first end is readable when a request waits */
    pthread_t thread;
    bool has_thread;
} control;

#define CONTROL_CLOSED ((control){.listener = -1, .admitted = {-1, -1}})

/* FLASHSTORE_EXISTS if the lineage has a supervisor already. Close it after a failure too. */
MUST_CHECK flashstore_status control_listen(control *self, const char *location,
                                            const char *lineage);
void control_close(control *self);

/* Returns the connection of a request, or -1 if none is to be answered. */
int control_accept(const control *self, process_request *request);

/* Sends `status` with this thread's error message, and closes the connection. */
void control_answer(int link, flashstore_status status, const process_report *report);

#endif
