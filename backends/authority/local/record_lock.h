/* A lock on a file, against other threads and other processes. It ends with its holder's process,
 * and a forked child neither holds it nor keeps it alive. A process holds one at a time. */
#ifndef BACKENDS_AUTHORITY_LOCAL_RECORD_LOCK_H
#define BACKENDS_AUTHORITY_LOCAL_RECORD_LOCK_H

#include "support/error.h"

/* Creates the file if need be. Gives up after a minute, naming the process that is in the way. */
MUST_CHECK flashstore_status record_lock_take(const char *path, int *lock);

void record_lock_release(int lock);

#endif
