/* The other programs that the supervisor needs, and starting them. */
#ifndef PROCESS_SUPERVISOR_TOOLS_H
#define PROCESS_SUPERVISOR_TOOLS_H

#include <limits.h>
#include <sys/types.h>

#include "process/failure.h"

#define HELPER_NAME "helper"
#define PRELOAD_NAME "libflashstore-preload.so"

/* Finds a file in the folder "flashstore" beside the library. */
MUST_CHECK flashstore_status tools_find(const char *name, char path[PATH_MAX]);

/* In place of a process whose namespaces a child is to join. */
enum {
    OUR_NAMESPACES = 0,
    NEW_NAMESPACES = -1
};

typedef struct child_plan {
    char *const *arguments;
    pid_t namespaces; /* of PIDs and of mounts */
    int streams[3];
    int passed[4]; /* further descriptors, which keep their numbers; 0 where there is none */
    /* Unless NULL, is called on the thread that starts the child, and fails with an errno. */
    bool (*prepare)(void *context);
    void *context;
} child_plan;

/* The child starts with the signals blocked that ask a program to end, since those are meant for
 * the program, and its last checkpoint needs CRIU. FLASHSTORE_UNSUPPORTED if the namespaces are not
 * to be had. */
MUST_CHECK flashstore_status tools_start(const child_plan *plan, pid_t *child);

#endif
