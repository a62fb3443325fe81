/* The program's descriptors, before CRIU looks at them and after. */
#ifndef PROCESS_SUPERVISOR_DESCRIPTORS_H
#define PROCESS_SUPERVISOR_DESCRIPTORS_H

#include "process/tree.h"

/* Fails, naming it, if a process has one that CRIU is known to refuse. */
MUST_CHECK flashstore_status descriptors_check(const process_tree *tree);

/* CRIU holds TCP connections in repair mode during a dump, and a killed one leaves them so.
 * This ends it for the descendants of `init`. */
void descriptors_end_repair(pid_t init);

#endif
