/* A snapshot seen as a tree. Its regions and blobs say which files there are; its tree blob, if it
 * has one, adds folders, permissions and times. */
#ifndef CLI_TREE_CONTENTS_H
#define CLI_TREE_CONTENTS_H

#include "input/snapshot_name.h"
#include "tree/tree.h"

typedef struct snapshot_contents {
    flashstore_snapshot *snapshot;
    const flashstore_snapshot_info *info;
    /* Sorted, each path once. A program chooses its regions' names, so a path may be any string. */
    file_tree tree;
} snapshot_contents;

/* Fills zeroed contents. The caller closes them, after a failure too. */
MUST_CHECK flashstore_status contents_open(flashstore *store, const snapshot_name *name,
                                           snapshot_contents *contents);

void contents_close(snapshot_contents *contents);

#endif
