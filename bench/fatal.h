/* A benchmark that cannot go on has no figure to give, so every failure ends the process. */
#ifndef BENCH_FATAL_H
#define BENCH_FATAL_H

#include <flashstore/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Prints one line and exits with status 1. "%m" stands for errno's text. */
__attribute__((noreturn, format(printf, 1, 2))) void fatal(const char *format, ...);

/* For calls into the library. */
#define MUST(call) ((call) == FLASHSTORE_OK ? (void)0 : fatal("%s", flashstore_error_message()))

/* Zeroed memory from calloc(); never NULL. */
__attribute__((returns_nonnull)) void *must_allocate(size_t count, size_t size);

#ifdef __cplusplus
}
#endif

#endif
