/* Parts of tests that need a process of their own: to be killed, limited or locked out. */
#ifndef TESTS_BACKENDS_CHILD_H
#define TESTS_BACKENDS_CHILD_H

#include <sys/types.h>

#include "tests/harness/harness.h"

/* Runs `body` in a child, where a failed assertion aborts. */
pid_t child_start(void (*body)(void *), void *argument);

/* Waits for it. Skips the test if it exited with EXIT_SKIPPED, and fails it unless with 0. */
void child_expect_success(pid_t child);

/* Waits for it: true if SIGKILL ended it, false if it succeeded. */
bool child_was_killed(pid_t child);

void in_a_child(void (*body)(void *), void *argument);

/* For a child: makes root another user, to whom permissions apply. */
void give_up_root(void);

#endif
