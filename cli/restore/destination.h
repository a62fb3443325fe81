/* Where a plan's files go: first into a workspace, then by renames to their places beneath DIR.
 *
 * Folders that exist are kept. Whatever is new is renamed from its top, so a new folder appears
 * whole. A rename cannot cross mounts, so each mount beneath DIR gets a workspace of its own. */
#ifndef CLI_RESTORE_DESTINATION_H
#define CLI_RESTORE_DESTINATION_H

#include "tree/exclusions.h"
#include "tree/tree.h"

#include <limits.h>

typedef struct restore_destination restore_destination;

/* Creates DIR, and refuses what is in the plan's way before it writes anything there. Then makes
 * the workspaces, with the plan's new folders. `path` and `plan` must outlive the destination. Sets
 * the process's umask to 077. */
MUST_CHECK flashstore_status destination_open(const char *path, const file_tree *plan,
                                              const excluded_folders *exclusions, bool force,
                                              restore_destination **destination);

/* A place to write aside, for openat() and its kin. Nobody else can put a link on the way. */
typedef struct aside_path {
    int folder;
    char path[PATH_MAX + 24];
} aside_path;

/* Where the plan's file number `index` is to be written. Any thread may call it. */
void destination_aside(const restore_destination *destination, size_t index, aside_path *aside);

/* Fails with "cannot <action> <the entry's final path>: <what `error_number` means>". */
flashstore_status destination_fail(const restore_destination *destination, size_t index,
                                   int error_number, const char *action);

/* Once every file is complete: gives all their final names, permissions and times, durably. A
 * power cut leaves each whole or absent. A failure says if some were in place by then. */
MUST_CHECK flashstore_status destination_publish(restore_destination *destination);

/* Removes whatever was not published. NULL is fine. */
void destination_close(restore_destination *destination);

#endif
