/* Shared memory and semaphores that have names are files in /dev/shm, which CRIU takes for granted.
 * But they are part of the program's memory, and a new pod has none. So the image holds those that
 * the program has mapped for writing, under all their names. */
#ifndef PROCESS_IMAGE_SHARED_MEMORY_H
#define PROCESS_IMAGE_SHARED_MEMORY_H

#include <limits.h>

#include "process/tree.h"

#define SHARED_FOLDER "/dev/shm"

/* During a dump, CRIU gives such a name to a file that has lost the one it was opened by. */
#define CRIU_LINK "link_remap."

/* Call it while CRIU holds the program. */
MUST_CHECK flashstore_status shared_memory_save(const process_tree *tree, int folder);

/* For a resume, the files are first made under names of their own, by which CRIU opens them. So
 * whatever has their true names is untouched until the resume is sure. */
typedef struct shared_staging {
    int folder; /* of the image */
    uint64_t token;
} shared_staging;

/* Call shared_memory_discard() after a failure too. */
MUST_CHECK flashstore_status shared_memory_stage(shared_staging *self, int folder);

/* Whether the file of that path, which need not end with a zero, has another for now. */
bool shared_memory_find_staged(const shared_staging *self, const char *path, size_t length,
                               char staged[PATH_MAX]);

/* Gives the files their names, in place of any that have them. */
MUST_CHECK flashstore_status shared_memory_place(shared_staging *self);

/* Removes the files that have not got their names. Zeroed, it has none. */
void shared_memory_discard(shared_staging *self);

/* CRIU numbers its links the same way each time, so two cannot work at once, and a link that one
 * has left behind stops the next. Hold this lock, which all supervisors share, around a dump or a
 * restore. It removes the links of a holder that did not end well. If the lock is not soon to be
 * had, it returns -1 and CRIU takes its chance. */
int shared_memory_lock(void);

/* Gives the lock up, and sets it to -1. */
void shared_memory_unlock(int *lock, bool has_ended_well);

#endif
