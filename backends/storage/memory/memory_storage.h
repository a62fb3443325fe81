/* Storage in this process's memory, which ends when it is closed. */
#ifndef BACKENDS_STORAGE_MEMORY_MEMORY_STORAGE_H
#define BACKENDS_STORAGE_MEMORY_MEMORY_STORAGE_H

#include <flashstore/sys/storage.h>

#include "support/error.h"

/* Fills all of `storage`. */
MUST_CHECK flashstore_status memory_storage_open(flashstore_storage *storage);

#endif
