/* How long to wait for a server, and when to ask it again. */
#ifndef BACKENDS_HTTP_RETRY_H
#define BACKENDS_HTTP_RETRY_H

#include "backends/http/latency.h"
#include "support/cancel.h"

typedef enum http_failure {
    HTTP_ANSWERED,    /* with any status */
    HTTP_UNREACHABLE, /* no such name, or nothing listens */
    HTTP_STALLED,
    HTTP_BROKEN,   /* the connection ended early, or the answer made no sense */
    HTTP_PERMANENT /* trying again would change nothing, as with a wrong certificate */
} http_failure;

/* Whether the same request may fare better later. */
bool http_is_transient(http_failure failure, int status);

/* The tries of one request. Set `limit_ms`, maybe the next two, and zero the rest. */
typedef struct retry {
    uint64_t limit_ms;  /* from when the first try that failed last made progress */
    uint32_t max_tries; /* if it is not 0, so many tries are made, however long they take */
    const bool *cancelled;
    uint64_t since_ms;
    uint32_t failures;
} retry;

/* How long the next try may stall: half the limit, or what is left of it. */
uint64_t retry_stall_timeout_ms(const retry *tries);

/* Counts a failure, sleeps for a random time whose bound doubles each time, and returns true; or
 * returns false if the time or the tries are used up, or it is cancelled. A server that is not
 * `known` to be there and cannot be reached is most likely misnamed, and gets three seconds. */
bool retry_after(retry *tries, http_failure failure, bool known);

/* What ends a try early. It then counts as stalled. */
typedef struct try_limits {
    uint64_t stall_timeout_ms;
    const bool *cancelled; /* may be NULL */
    timed_request *timed;  /* may be NULL */
} try_limits;

/* Tells a transfer that has stalled, or trickles, from one that is just long. */
typedef struct stall_watch {
    try_limits limits;
    uint64_t upload_bytes;
    uint64_t progress_ms;
    uint64_t progress_bytes;
    uint64_t cancelled_ms; /* or 0 */
} stall_watch;

stall_watch stall_watch_start(try_limits limits, uint64_t upload_bytes);

/* `moved_bytes` counts both ways. Once an upload is sent, the server has time to store it too. */
bool stall_watch_expired(stall_watch *watch, uint64_t moved_bytes);

#endif
