/* Whether a file's times can be trusted to show that it was written. They miss a write through a
 * shared mapping to a page that is dirty already, or on tmpfs to any page; the rest of a write()
 * that has begun; and a write within the clock's tick of the one before. */
#ifndef CLI_SAVE_WRITERS_H
#define CLI_SAVE_WRITERS_H

#include <stdbool.h>
#include <sys/stat.h>

/* True only if every write from now on will move the times that are in `status`. `descriptor` is
 * open for reading alone. Any thread may call it. */
bool writers_will_move_times(int descriptor, const struct stat *status);

#endif
