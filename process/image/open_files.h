/* What becomes of the program's open files and connections at a resume. */
#ifndef PROCESS_IMAGE_OPEN_FILES_H
#define PROCESS_IMAGE_OPEN_FILES_H

#include "process/failure.h"

/* Edits a fresh image, where CRIU would refuse to restore it later:
 *
 * - A TCP connection that leaves the program comes back closed.
 * - A file that is open only for writing, such as a log, may have another size by then.
 *
 * Fails if the image counts on a file that CRIU has already removed. */
MUST_CHECK flashstore_status open_files_prepare(int folder);

/* Fails, naming it, if a port that the program listened on is not free. It waits a few seconds,
 * since a killed program takes a moment to let go of its ports. */
MUST_CHECK flashstore_status open_files_await_ports(int folder);

#endif
