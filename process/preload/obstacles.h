/* What the program has made that the driver cannot save. Hold the blocks' lock. */
#ifndef PROCESS_PRELOAD_OBSTACLES_H
#define PROCESS_PRELOAD_OBSTACLES_H

#include <stdint.h>

#define SHARED_MEMORY "GPU memory that it shares with another process, as NCCL does across GPUs"

/* `key` is the address or handle by which the program will free it. `what` must last. */
void obstacles_add(uint64_t key, const char *what);

void obstacles_remove(uint64_t key);

/* NULL if there is none. */
const char *obstacles_first(void);

#endif
