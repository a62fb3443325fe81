#include "backends/http/retry.h"

#include "support/array.h"
#include "support/clock.h"
#include "support/secret.h"

enum {
    CANCELLED_UPLOAD_MS = 600,
    FIRST_PAUSE_MS = 50,
    MAX_DOUBLINGS = 6,
    MIN_STALL_TIMEOUT_MS = 1000,
    FIRST_CONTACT_MS = 3000,
    PROGRESS_BYTES = 16 << 10,
    STORED_BYTES_PER_MS = 4 << 10
};

bool http_is_transient(http_failure failure, int status)
{
    if (failure != HTTP_ANSWERED)
        return failure != HTTP_PERMANENT;
    return status == 408 || status == 429 ||
           (status >= 500 && status != 501 && status != 505 && status != 507);
}

static uint64_t time_left_ms(const retry *tries, uint64_t limit_ms)
{
    if (tries->max_tries > 0)
        return tries->failures < tries->max_tries ? limit_ms : 0;
    return limit_ms - min_u64(limit_ms, tries->failures ? clock_now_ms() - tries->since_ms : 0);
}

uint64_t retry_stall_timeout_ms(const retry *tries)
{
    uint64_t left_ms = time_left_ms(tries, tries->limit_ms);
    return max_u64(MIN_STALL_TIMEOUT_MS, min_u64(tries->limit_ms / 2, left_ms));
}

bool retry_after(retry *tries, http_failure failure, bool known)
{
    if (tries->failures == 0)
        tries->since_ms =
            clock_now_ms() - (failure == HTTP_STALLED ? retry_stall_timeout_ms(tries) : 0);
    uint64_t bound_ms = (uint64_t)FIRST_PAUSE_MS << min_u64(tries->failures++, MAX_DOUBLINGS);
    bool misnamed = failure == HTTP_UNREACHABLE && !known;
    uint64_t left_ms = time_left_ms(tries, misnamed ? min_u64(FIRST_CONTACT_MS, tries->limit_ms)
                                                    : tries->limit_ms);
    if (left_ms == 0)
        return false;
    uint32_t jitter = 0;
    IGNORE(random_fill(&jitter, sizeof jitter));
    uint64_t pause_ms = min_u64(bound_ms / 2 + jitter % (bound_ms / 2), left_ms);
    for (uint64_t slept_ms = 0; slept_ms < pause_ms && !cancel_flag_is_set(tries->cancelled);
         slept_ms += CANCEL_POLL_MS)
        sleep_ns(min_u64(pause_ms - slept_ms, CANCEL_POLL_MS) * MILLISECOND_NS);
    return !cancel_flag_is_set(tries->cancelled);
}

stall_watch stall_watch_start(try_limits limits, uint64_t upload_bytes)
{
    return (stall_watch){
        .limits = limits, .upload_bytes = upload_bytes, .progress_ms = clock_now_ms()};
}

bool stall_watch_expired(stall_watch *watch, uint64_t moved_bytes)
{
    uint64_t now_ms = clock_now_ms();
    if (moved_bytes >= watch->progress_bytes + PROGRESS_BYTES) {
        watch->progress_bytes = moved_bytes;
        watch->progress_ms = now_ms;
    }
    uint64_t storing_ms =
        moved_bytes >= watch->upload_bytes ? watch->upload_bytes / STORED_BYTES_PER_MS : 0;
    const try_limits *limits = &watch->limits;
    /* A cancelled upload that is all sent waits briefly for its answer. Otherwise the server might
     * store it after the caller has deleted it. */
    if (cancel_flag_is_set(limits->cancelled)) {
        watch->cancelled_ms = watch->cancelled_ms ? watch->cancelled_ms : now_ms;
        return watch->upload_bytes == 0 || moved_bytes < watch->upload_bytes ||
               now_ms - watch->cancelled_ms >= CANCELLED_UPLOAD_MS;
    }
    return now_ms - watch->progress_ms >= limits->stall_timeout_ms + storing_ms ||
           (limits->timed && timed_request_give_up_if_slow(limits->timed));
}
