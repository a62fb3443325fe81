/* A digest of a file, which shows a change that was not made to deceive. */
#ifndef PROCESS_IMAGE_DIGEST_H
#define PROCESS_IMAGE_DIGEST_H

#include <stdbool.h>
#include <stdint.h>

/* Reads the first `size` bytes, a large file's on several threads. Fails with an errno. */
bool file_digest(const char *path, uint64_t size, uint64_t *digest);

#endif
