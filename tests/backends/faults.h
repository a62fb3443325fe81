/* The one seam between the backends and the system. The linker sends their calls through faults.c,
 * so the code under test is the code that ships. Set `faults` while no request is in flight. */
#ifndef TESTS_BACKENDS_FAULTS_H
#define TESTS_BACKENDS_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>

typedef struct fault_plan {
    /* Steps are the calls that change or sync files, counted from 1. */
    int failing_step;
    int error;  /* what that step fails with, */
    int signal; /* or else what the process gets just before it */

    bool stutter;   /* transfers are short, interrupted, or told to try again */
    bool no_sleep;  /* sleeps end at once */
    bool ring_busy; /* submissions fail */

    bool rename_is_resent; /* so it is carried out, and then fails with ENOENT */

    /* What some file systems and kernels lack. */
    bool no_tmpfile;
    bool no_link_by_descriptor;
    bool no_link;
    bool no_rename_flags;
    bool no_direct_flag;
    bool no_direct_transfer;

    bool ring_restricted; /* new rings may neither read nor write */

    /* What has happened. */
    atomic_int steps;
    atomic_int ring_transfers;
    atomic_int direct_transfers;
    atomic_int stutters;
    char trace[1024]; /* the first steps, each followed by a space; a run of writes shows once */
} fault_plan;

extern fault_plan faults;

#endif
