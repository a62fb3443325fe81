/* What every C test needs: cmocka, status checks, seeded data and scratch folders. */
#ifndef TESTS_HARNESS_HARNESS_H
#define TESTS_HARNESS_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <flashstore/flashstore.h>

#ifdef __cplusplus
extern "C" {
#endif

#include <cmocka.h>

/* A program's exit status when it could not run its tests here. */
#define EXIT_SKIPPED 77

/* How often a long test repeats its steps. ThreadSanitizer is seven times slower, and the first
 * repeats already show it what the threads do. */
#ifdef __SANITIZE_THREAD__
#define REPEATS(usual, under_thread_sanitizer) (under_thread_sanitizer)
#else
#define REPEATS(usual, under_thread_sanitizer) (usual)
#endif

/* Unlike cmocka's assertions, this shows analysers that a failure does not return. */
#define require(condition) ((condition) ? (void)0 : fail_now(#condition, __FILE__, __LINE__))

#define assert_ok(call) expect_status(call, FLASHSTORE_OK, "", __FILE__, __LINE__)

/* The call fails with `status`, and its message contains `words`. */
#define assert_fails(call, status, words) expect_status(call, status, words, __FILE__, __LINE__)

__attribute__((noreturn)) void fail_now(const char *what, const char *file, int line);

void expect_status(flashstore_status got, flashstore_status expected, const char *words,
                   const char *file, int line);

/* The next of a sequence that `*seed` alone decides. */
uint64_t seeded_next(uint64_t *seed);

/* From 0 to `bound` - 1. */
uint64_t seeded_below(uint64_t *seed, uint64_t bound);

void seeded_fill(void *buffer, size_t size, uint64_t seed);

/* Seeded bytes from malloc(). */
uint8_t *seeded_bytes(size_t size, uint64_t seed);

/* A new, empty folder under `parent`, or with NULL under $TMPDIR. */
char *scratch_create(const char *parent);

/* Deletes the folder with all that is in it, and frees its name. */
void scratch_remove(char *folder);

#ifdef __cplusplus
}
#endif

#endif
