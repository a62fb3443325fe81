/* A simulated disk under a real folder. The linker sends fsync() through disk.c, which keeps what
 * each call has made durable, and before each works out what a power cut could leave.
 *
 * A file's bytes and its count of links last only once it is synced, and a folder's entries only
 * once the folder is. Each other change is kept or lost by itself, in any order; a rename to a new
 * name in the same folder is one change. Between two syncs
 * such changes only add up, so a cut just before the second stands for all the steps between. */
#ifndef TESTS_LIBFLASHSTORE_SWEEPS_DISK_H
#define TESTS_LIBFLASHSTORE_SWEEPS_DISK_H

#include <stdbool.h>
#include <stddef.h>

/* All that is in the folder now counts as durable. */
void disk_watch(const char *folder);

/* Cuts the power once more, and stops watching. */
void disk_unwatch(void);

/* Set before watching: makes the file system one that has no files without names. */
extern bool disk_lacks_tmpfile;

/* Of the different states that the cuts could leave. */
size_t disk_state_count(void);

/* Into an empty folder. */
void disk_state_write(size_t index, const char *folder);

/* Whether the last cut could leave it. */
bool disk_state_is_last(size_t index);

/* Says at which cut it first arose, and what it has lost. */
const char *disk_state_describe(size_t index);

void disk_clear(void);

#endif
