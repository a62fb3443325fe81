/* Libraries that are loaded on first use. libcurl brings thirty others with it, for which a program
 * that keeps its stores on disk should neither wait nor have to install anything. */
#ifndef SUPPORT_SHARED_LIBRARY_H
#define SUPPORT_SHARED_LIBRARY_H

#include "support/error.h"

typedef struct wanted_function {
    const char *name;
    void *pointer; /* the address of a pointer to a function */
} wanted_function;

/* Fills the pointers; the library stays loaded. FLASHSTORE_UNSUPPORTED names `package`. */
MUST_CHECK flashstore_status shared_library_load(const char *file, const char *package,
                                                 const wanted_function *functions, size_t count);

#endif
