/* A block that was lent to the supervisor is not free until the supervisor has let go of it too.
 * This keeps count of the bytes that it still owes. Thread-safe. */
#ifndef PROCESS_PRELOAD_LOANS_H
#define PROCESS_PRELOAD_LOANS_H

#include <stdbool.h>
#include <stdint.h>

/* The socket on which the supervisor hears of freed blocks. */
void loans_set_supervisor(uint64_t token);

/* The program has freed a lent block. */
void loans_recall(uint64_t bytes);

/* These two are totals since the process began. */
uint64_t loans_recalled_bytes(void);
uint64_t loans_returned_bytes(void);

void loans_set_returned_bytes(uint64_t bytes);

/* Waits until all that is recalled by now has been returned. Returns whether the total has then
 * grown beyond `returned_bytes`. The supervisor may need the gate first, so wait outside. */
bool loans_wait(uint64_t returned_bytes);

#endif
