/* How long a server's requests usually take, and which are so much slower than their fellows that
 * they are best given up and sent again. Thread-safe. */
#ifndef BACKENDS_HTTP_PACE_H
#define BACKENDS_HTTP_PACE_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    PACE_KINDS = 4,
    PACE_SIZE_CLASSES = 16,
    PACE_SAMPLES = 15,
    PACE_MAX_RESENDS = 2 /* of one request */
};

typedef struct pace_samples {
    uint64_t count;
    uint32_t elapsed_ms[PACE_SAMPLES]; /* a ring */
} pace_samples;

typedef struct pace {
    pthread_mutex_t lock;
    uint32_t debt; /* for resends that did not help */
    pace_samples samples[PACE_KINDS][PACE_SIZE_CLASSES];
} pace;

/* It needs no destroying. */
#define PACE_INITIAL ((pace){.lock = PTHREAD_MUTEX_INITIALIZER})

/* The tries of one request, on one thread. Set the first two, and zero the rest. */
typedef struct paced_request {
    pace *fellows;
    uint32_t kind; /* below PACE_KINDS; the caller's own, such as the method */
    uint64_t bytes;
    uint64_t started_ms;
    bool is_given_up; /* the current try */
    uint32_t resends;
    uint64_t given_up_after_ms; /* the last one that was */
} paced_request;

/* `bytes` is what the try is to move. */
void pace_begin_try(paced_request *request, uint64_t bytes);

/* Ask while the try is under way. After true, end it and send the request again. */
bool pace_gives_up(paced_request *request);

/* The try succeeded, and moved `bytes`. */
void pace_note_success(const paced_request *request, uint64_t bytes);

#endif
