/* Random numbers, for names that nobody can guess. */
#ifndef PROCESS_RANDOM_H
#define PROCESS_RANDOM_H

#include "process/failure.h"

MUST_CHECK flashstore_status random_draw(uint64_t *number);

#endif
