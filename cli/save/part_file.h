/* The file that a rank's part goes to. */
#ifndef CLI_SAVE_PART_FILE_H
#define CLI_SAVE_PART_FILE_H

#include "failure.h"

/* Makes it empty, so that after a failure no earlier part passes for the new one. A file that holds
 * anything but a part is refused as FLASHSTORE_EXISTS. A pipe or a device is left as it is. */
MUST_CHECK flashstore_status part_file_clear(const char *path);

#endif
