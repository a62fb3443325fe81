/* The memory that the model is loaded into: the first GPU's if there is one, else the host's. */
#ifndef DEMO_MEMORY_H
#define DEMO_MEMORY_H

#include <stddef.h>
#include <stdint.h>

/* The GPU's name, or "host memory" and why. */
const char *memory_describe(void);

/* Filled with junk, so that a byte that is never restored shows. `size` may be 0. */
uint8_t *memory_allocate(size_t size);

void memory_free(uint8_t *memory);

/* To or from the host. */
void memory_copy(void *to, const void *from, size_t size);

#endif
