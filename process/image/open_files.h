/* What becomes of the program's open files and connections at a resume. */
#ifndef PROCESS_IMAGE_OPEN_FILES_H
#define PROCESS_IMAGE_OPEN_FILES_H

#include "process/image/shared_memory.h"

/* Edits a fresh image, where CRIU would refuse to restore it later:
 *
 * - A TCP connection that leaves the program comes back closed.
 * - A file that is open only for writing, such as a log, may have grown by then.
 *
 * Fails if the image counts on a file that CRIU has already removed. */
MUST_CHECK flashstore_status open_files_prepare(int folder);

/* Makes what the program has written to them as durable as the snapshot will be. */
MUST_CHECK flashstore_status open_files_sync(int folder);

/* Before a resume: fails, naming it, if such a file has shrunk or a port that the program listened
 * on is not free. It waits a few seconds for that, since a killed program takes a moment to end. */
MUST_CHECK flashstore_status open_files_check(int folder);

/* Makes CRIU open the files in /dev/shm by the names under which they are staged. */
MUST_CHECK flashstore_status open_files_redirect(int folder, const shared_staging *staging);

#endif
