/* Reaching the folders beneath DIR without ever following a symbolic link. */
#ifndef CLI_RESTORE_FOLDERS_H
#define CLI_RESTORE_FOLDERS_H

#include "tree/exclusions.h"

#include <limits.h>

typedef struct folder_cursor {
    const char *top_path; /* DIR, as typed */
    int top;
    int current; /* the folder last reached, or -1 */
    char current_path[PATH_MAX];
} folder_cursor;

/* Creates `path` and the folders above it as needed, unless that is in an excluded folder. It may
 * itself lead through links, and must outlive `folders`. The caller closes them, after a failure
 * too. */
MUST_CHECK flashstore_status folders_open(const char *path, const excluded_folders *exclusions,
                                          folder_cursor *folders);

/* Lends, until the next call, a descriptor of the folder that the first `length` bytes of `path`
 * name; with none, of the top. `path` must stay inside its folder. */
MUST_CHECK flashstore_status folders_reach(folder_cursor *folders, const char *path, size_t length,
                                           int *descriptor);

void folders_close(folder_cursor *folders);

#endif
