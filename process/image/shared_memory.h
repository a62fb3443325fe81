/* Shared memory and semaphores that have names are files in /dev/shm, which CRIU takes for granted.
 * But they are part of the program's memory, and a new pod has none. So the image holds those that
 * the program has mapped for writing, under all their names. */
#ifndef PROCESS_IMAGE_SHARED_MEMORY_H
#define PROCESS_IMAGE_SHARED_MEMORY_H

#include "process/tree.h"

#define SHARED_FOLDER "/dev/shm"

/* During a dump, CRIU gives such a name to a file that has lost the one it was opened by. */
#define CRIU_LINK "link_remap."

/* Call it while CRIU holds the program. */
MUST_CHECK flashstore_status shared_memory_save(const process_tree *tree, int folder);

/* Makes new files, in place of any that have those names. */
MUST_CHECK flashstore_status shared_memory_restore(int folder);

/* Removes what shared_memory_restore() has made, after a resume that failed. */
void shared_memory_remove(int folder);

/* CRIU numbers its links the same way each time, so two cannot work at once, and a link that one
 * has left behind stops the next. Hold this lock, which all supervisors share, around a dump or a
 * restore. It removes the links of a holder that did not end well. If the lock is not soon to be
 * had, it returns -1 and CRIU takes its chance. */
int shared_memory_lock(void);

/* Gives the lock up, and sets it to -1. */
void shared_memory_unlock(int *lock, bool has_ended_well);

#endif
