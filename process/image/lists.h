/* Lists of mapped files: the kernel's for a process, and ours in the image. */
#ifndef PROCESS_IMAGE_LISTS_H
#define PROCESS_IMAGE_LISTS_H

#include <stdio.h>

#include "process/tree.h"

typedef struct mapped_file {
    bool is_code;
    bool is_shared_for_writing;
    dev_t device;
    ino_t inode;
    const char *path; /* may end with " (deleted)" */
} mapped_file;

/* Calls `visit` for each mapping of a file in each process. */
MUST_CHECK flashstore_status mapped_files_visit(const process_tree *tree,
                                                flashstore_status (*visit)(void *,
                                                                           const mapped_file *),
                                                void *context);

/* Opens a list of ours in the image. For writing, it starts empty. */
MUST_CHECK flashstore_status list_open(int folder, const char *name, bool writes, FILE **list);

/* Returns `so_far`, or else the failure to write it. */
MUST_CHECK flashstore_status list_close(FILE *list, flashstore_status so_far);

/* Calls `visit` for each line, without its end. */
MUST_CHECK flashstore_status list_visit(int folder, const char *name,
                                        flashstore_status (*visit)(void *, const char *),
                                        void *context);

#endif
