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

/* Removes the names that a killed CRIU has left, which would be in the next one's way. */
void shared_memory_tidy(const process_tree *tree);

#endif
