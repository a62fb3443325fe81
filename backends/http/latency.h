/* How long a server's requests usually take, and which request is so much slower than usual that it
 * should be given up and sent again. Thread-safe. */
#ifndef BACKENDS_HTTP_LATENCY_H
#define BACKENDS_HTTP_LATENCY_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    LATENCY_KINDS = 5,
    LATENCY_SIZE_CLASSES = 16,
    LATENCY_SAMPLES = 15,
    MAX_RESENDS = 2 /* of one request */
};

typedef struct latency_samples {
    uint64_t count;
    uint32_t elapsed_ms[LATENCY_SAMPLES]; /* a ring */
} latency_samples;

typedef struct latency_history {
    pthread_mutex_t lock;
    uint32_t debt; /* grows with each resend, and shrinks with each success */
    latency_samples samples[LATENCY_KINDS][LATENCY_SIZE_CLASSES];
} latency_history;

/* It needs no destroying. */
#define LATENCY_HISTORY_INITIAL ((latency_history){.lock = PTHREAD_MUTEX_INITIALIZER})

/* The tries of one request, on one thread. Set the first two, and zero the rest. */
typedef struct timed_request {
    latency_history *history;
    uint32_t kind; /* below LATENCY_KINDS; the caller's own, such as the method */
    uint64_t bytes;
    uint64_t started_ms;
    bool is_given_up; /* the current try */
    uint32_t resends;
    uint64_t given_up_after_ms; /* the last one that was */
} timed_request;

/* `bytes` is what the try is to move. */
void timed_request_begin_try(timed_request *request, uint64_t bytes);

/* Ask while the try is under way. After true, end it and send the request again. */
bool timed_request_give_up_if_slow(timed_request *request);

/* The try succeeded, and moved `bytes`. */
void timed_request_note_success(const timed_request *request, uint64_t bytes);

#endif
