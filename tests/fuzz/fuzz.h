/* What a fuzz target defines, and what it may call. It includes no header of the library's, since
 * the command line has macros of the same names. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <flashstore/status.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Between the parts of an input. */
#define NEXT "\n~~\n"

/* In an allocation of exactly its size, so that a read past it is seen. */
typedef struct fuzz_bytes {
    uint8_t *data;
    size_t size;
} fuzz_bytes;

/* A target defines these two. The first returns whether the parser accepted the input, as it must
 * each seed: otherwise the fuzzer could spend its time on the first check. */
bool fuzz_one(fuzz_bytes input);
void fuzz_make_seeds(void);

/* Adds a part to the seed that is being made. */
void fuzz_seed_part(const void *bytes, size_t size);

/* Adds its last part. */
void fuzz_seed(const void *bytes, size_t size);
void fuzz_seed_text(const char *text);

/* What these three give lasts until the input is done with. */
void *fuzz_allocate(size_t size); /* zeroed */
fuzz_bytes fuzz_next_part(fuzz_bytes *rest);
char *fuzz_string(fuzz_bytes bytes);

/* False while libFuzzer does its own work, which a simulation must leave alone. */
bool fuzz_is_in_target(void);

bool fuzz_equal(fuzz_bytes bytes, const void *other, size_t size);

#define require(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
#define require_ok(call) require((call) == FLASHSTORE_OK)

__attribute__((noreturn)) void fuzz_fail(const char *what, const char *file, int line);

#endif
