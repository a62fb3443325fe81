/* Deciding what a restore writes, and under which paths. */
#ifndef CLI_RESTORE_PLAN_H
#define CLI_RESTORE_PLAN_H

#include "tree/tree.h"

/* Fills an empty tree with the files and folders of `contents` that `names` pick, or with all if
 * there are no names, and with the folders above them. In the plan, which is sorted, each path
 * occurs once and stays inside its folder, and each file's source is its region's name. The caller
 * frees it, after a failure too. */
MUST_CHECK flashstore_status plan_restore(const file_tree *contents, char *const *names,
                                          size_t name_count, file_tree *plan);

#endif
