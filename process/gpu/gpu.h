/* The program's state on the GPUs, as the supervisor reaches it. This is the only way to it.
 *
 * A *client* is a process of the program that uses the driver. Its *blocks* are memory that its
 * agent has lent, and that the supervisor maps and stores. The driver saves all the rest, which is
 * called the client's *context* here, into the client's own memory.
 *
 * With no clients, every call does nothing. For one thread at a time. */
#ifndef PROCESS_GPU_GPU_H
#define PROCESS_GPU_GPU_H

#include <jansson.h>

#include "process/tree.h"

#define DRIVER_DEVICES "/dev/nvidia"

typedef struct gpu_state gpu_state;

/* Fails, saying why, if no program that uses a GPU can be saved on this machine. */
MUST_CHECK flashstore_status gpu_examine(void);

/* Each block is a region of `lineage`, which must be closed first. */
MUST_CHECK flashstore_status gpu_open(flashstore_lineage *lineage, gpu_state **state);

void gpu_close(gpu_state *state);

/* Becomes readable when a client frees a block. It may be -1. */
int gpu_recall_descriptor(const gpu_state *state);

bool gpu_has_clients(const gpu_state *state);

/* Of all blocks. */
uint64_t gpu_bytes(const gpu_state *state);

/* The next three add or remove regions. */

/* Lets go of the blocks that were freed, or whose clients have ended. */
void gpu_return_freed(gpu_state *state);

/* Makes the clients those that are in the tree. */
MUST_CHECK flashstore_status gpu_find_clients(gpu_state *state, const process_tree *tree);

/* Makes the blocks those that the clients have now. Fails if one has what cannot be saved. */
MUST_CHECK flashstore_status gpu_borrow(gpu_state *state);

/* Fails if a client is no longer in the tree, so that a resume would miss it. */
MUST_CHECK flashstore_status gpu_confirm_clients(const gpu_state *state, const process_tree *tree);

/* The steps into a pause, in order. After a failure too, the three that follow undo them. */
MUST_CHECK flashstore_status gpu_stop(gpu_state *state, bool suspends);
MUST_CHECK flashstore_status gpu_detach(gpu_state *state);
MUST_CHECK flashstore_status gpu_save_contexts(gpu_state *state);

/* If one of these fails, the program cannot go on. They pass over clients that have ended. */
MUST_CHECK flashstore_status gpu_restore_contexts(gpu_state *state);
MUST_CHECK flashstore_status gpu_attach(gpu_state *state);
MUST_CHECK flashstore_status gpu_go(gpu_state *state);

/* Fails unless descriptors can be set aside for the clients' way out of a long pause. */
MUST_CHECK flashstore_status gpu_plan_descriptors(gpu_state *state);

/* Keeps the paused clients from using those, until gpu_restore_contexts(). */
void gpu_reserve_descriptors(gpu_state *state);

/* Fails if a client has too few left all the same. */
MUST_CHECK flashstore_status gpu_check_descriptors(const gpu_state *state);

/* Saves the blocks as the only regions of another lineage. */
MUST_CHECK flashstore_status gpu_save_blocks(gpu_state *state, flashstore_lineage *other);

/* Frees the memory of the blocks, which are detached. */
void gpu_free_blocks(gpu_state *state);

/* Gives the blocks new memory. Fails if that would not leave room for the saved contexts. */
MUST_CHECK flashstore_status gpu_create_blocks(gpu_state *state);

/* Restores the blocks from a snapshot of the state's own lineage or, unless NULL, of `other`. */
MUST_CHECK flashstore_status gpu_fill_blocks(gpu_state *state, flashstore_lineage *other,
                                             uint64_t generation,
                                             const flashstore_restore_options *options);

/* What a resume needs to know of the paused clients and of this machine. NULL without memory. */
json_t *gpu_describe(const gpu_state *state);

/* Takes its clients and blocks from a description, unless this machine's GPUs or driver differ. */
MUST_CHECK flashstore_status gpu_expect(gpu_state *state, const json_t *description);

/* Finds those clients among the restored processes. */
MUST_CHECK flashstore_status gpu_adopt(gpu_state *state, const process_tree *tree);

#endif
