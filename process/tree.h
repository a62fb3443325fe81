/* The program's processes, as /proc shows them at one time. */
#ifndef PROCESS_TREE_H
#define PROCESS_TREE_H

#include <dirent.h>
#include <sys/types.h>

#include "process/failure.h"

typedef struct tree_process {
    pid_t pid;
    pid_t parent;
    pid_t inner_pid; /* in its own PID namespace; the same after a resume */
    char title[48];  /* for messages: "process 1234 (python)" */
} tree_process;

/* Zeroed, it is empty. */
typedef struct process_tree {
    tree_process *items;
    size_t count;
} process_tree;

/* Replaces the tree's items with the living descendants of `ancestor`. */
MUST_CHECK flashstore_status tree_list(process_tree *tree, pid_t ancestor);

void process_tree_free(process_tree *tree);

/* Opens /proc/PID/NAME. NULL if the process has ended. */
DIR *tree_open_folder(pid_t pid, const char *name);

/* Reads on in a process's folder "fd". Returns the next descriptor that leads to something that
 * starts with `prefix`, or -1. */
int tree_next_descriptor(DIR *descriptors, const char *prefix);

bool tree_has_descriptor(pid_t pid, const char *prefix);

/* Whether that signal was sent to the process, which has not taken it. */
bool tree_has_pending(pid_t pid, int signal);

/* The id of the process's thread of that name, or 0. */
pid_t tree_find_thread(pid_t pid, const char *name);

#endif
