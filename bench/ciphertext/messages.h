/* The benchmarks' data as a copy engine would hand it over, made and opened on all cores. */
#ifndef BENCH_CIPHERTEXT_MESSAGES_H
#define BENCH_CIPHERTEXT_MESSAGES_H

#include <flashstore/sys/ciphertext_source.h>

#include "platform/platform.h"

#define MESSAGES_SEED 1

/* Some of a state that fill() has written with that seed. */
typedef struct message_window {
    span buffer;
    flashstore_message *messages;
    size_t count;
    flashstore_key_bundle keys;
} message_window;

message_window window_create(uint64_t bytes);
void window_destroy(message_window *self);

/* From `offset` on, as far as the buffer and `end` allow. A message's IV is its number. */
void window_seal(message_window *self, uint64_t offset, uint64_t end);

/* Decrypts the messages to their offsets in `plain`. With `seals_again` each is then encrypted
 * there, under another key. */
void window_open(const message_window *self, span plain, bool seals_again);

#endif
