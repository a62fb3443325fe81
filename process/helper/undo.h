/* What CRIU changes in a thread, and through a process's first thread in that process.
 *
 * It overwrites some code to make system calls there. With those it maps its parasite, which then
 * opens descriptors and makes all memory readable. Each thread runs the parasite with CRIU's
 * registers and signal mask. For x86-64. */
#ifndef PROCESS_HELPER_UNDO_H
#define PROCESS_HELPER_UNDO_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct undo_record undo_record;

/* For a thread that is stopped, and not yet changed. NULL on a failure. */
undo_record *undo_begin(pid_t thread);

/* Call it before the word at that address is overwritten. */
bool undo_keep_word(undo_record *self, uint64_t address);

/* Puts all back. The process's threads must be stopped, and have run none of their own code since.
 * The thread is left as after remote_call(). */
bool undo_apply(const undo_record *self);

/* NULL is fine. */
void undo_free(undo_record *self);

#endif
