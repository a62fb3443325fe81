#include "backends/storage/s3/session.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "backends/storage/s3/credentials/cache.h"
#include "backends/storage/s3/verdict.h"
#include "support/array.h"
#include "support/clock.h"
#include "support/secret.h"
#include "support/thread.h"

enum {
    MAX_CORRECTIONS = 3, /* of the clock or the credentials, in one call */
    MAX_LONG_UPLOADS = 3,
    OUTAGE_PATIENCE_MS = 1000,
    FRESH_START_BYTES = 64 << 10
};

struct s3_session {
    s3_settings settings;
    const s3_client *client;
    credential_cache *credentials;

    _Atomic int64_t skew_seconds;
    _Atomic uint64_t answers; /* those that settled a call */
    /* Once a call has waited in vain and nothing else was answered either, the rest get one short
     * try each. Else a queue of them, and the cleaning up after it, would take as many timeouts. */
    _Atomic uint64_t outage_ends_ms;

    pthread_mutex_t lock;
    size_t idle_count;
    void *idle[]; /* a stack, so that the warmest connection goes first */
};

static flashstore_status configure(s3_session *session, const s3_url *url,
                                   const flashstore_s3_options *options)
{
    profile_place place;
    profile chosen;
    TRY(profile_locate(url->profile, &place));
    flashstore_status status = profile_load(&place, &chosen);
    if (status == FLASHSTORE_OK)
        status = s3_settings_read(url, &chosen, &session->settings);
    if (status == FLASHSTORE_OK)
        status = session->client->prepare(&session->settings);
    if (status == FLASHSTORE_OK)
        status =
            credential_cache_create(&session->settings, &chosen, options, &session->credentials);
    profile_free(&chosen);
    return status;
}

flashstore_status s3_session_create(const s3_url *url, const s3_client *client,
                                    const flashstore_s3_options *options, uint32_t max_calls,
                                    s3_session **session)
{
    s3_session *created = calloc(1, sizeof *created + max_calls * sizeof(void *));
    if (!created)
        return FAIL_NO_MEMORY();
    created->client = client;
    pthread_mutex_init(&created->lock, NULL);
    flashstore_status status = configure(created, url, options);
    if (status == FLASHSTORE_OK)
        *session = created;
    else
        s3_session_destroy(created);
    return status;
}

static void *disconnect_all(void *argument)
{
    s3_session *session = argument;
    while (session->idle_count > 0)
        session->client->disconnect(session->idle[--session->idle_count]);
    return NULL;
}

void s3_session_destroy(s3_session *session)
{
    if (!session)
        return;
    /* Saying goodbye over TLS can raise SIGPIPE, which that thread does not take. */
    if (session->idle_count > 0)
        IGNORE(thread_run("flashstore-io", disconnect_all, session));
    disconnect_all(session);
    credential_cache_destroy(session->credentials);
    pthread_mutex_destroy(&session->lock);
    free(session);
}

static flashstore_status perform(s3_session *session, const s3_attempt *attempt, s3_reply *reply)
{
    pthread_mutex_lock(&session->lock);
    void *connection = session->idle_count ? session->idle[--session->idle_count] : NULL;
    pthread_mutex_unlock(&session->lock);

    *reply = (s3_reply){.object_bytes = HTTP_UNKNOWN};
    flashstore_status status = session->client->perform(&connection, attempt, reply);

    pthread_mutex_lock(&session->lock);
    if (connection)
        session->idle[session->idle_count++] = connection;
    pthread_mutex_unlock(&session->lock);
    return status;
}

typedef struct effort {
    s3_session *session;
    s3_attempt attempt;
    s3_reply reply;
    retry tries;
    uint32_t corrections;
    uint32_t long_uploads;
    uint64_t answers; /* the session's, when the tries began */
} effort;

static bool in_outage(const s3_session *session)
{
    return clock_now_ms() < session->outage_ends_ms;
}

static void start_tries(effort *self)
{
    self->tries = (retry){.limit_ms = s3_timeout_ms(&self->session->settings),
                          .cancelled = self->attempt.call->cancelled};
    self->answers = self->session->answers;
}

static void note_answer(s3_session *session)
{
    session->answers++;
    session->outage_ends_ms = 0;
}

/* On a slow link one upload can outlast the time for all tries, and it cannot be resumed. */
static bool was_long_upload(const effort *self, uint64_t started_ms)
{
    return self->attempt.call->verb == S3_PUT && self->reply.failure != HTTP_STALLED &&
           clock_now_ms() - started_ms > self->tries.limit_ms / 2;
}

static flashstore_status try_once(effort *self)
{
    s3_session *session = self->session;
    s3_attempt *attempt = &self->attempt;
    const s3_call *call = attempt->call;
    TRY(cancel_flag_check(call->cancelled));
    TRY(credential_cache_get(session->credentials, call->cancelled, &attempt->credentials));
    attempt->time = time(NULL) + session->skew_seconds;
    attempt->patience_ms =
        in_outage(session) ? OUTAGE_PATIENCE_MS : retry_patience_ms(&self->tries);
    if (call->page)
        s3_page_clear(call->page);
    uint64_t before = call->range ? call->range->next : 0, started_ms = clock_now_ms();
    s3_reply earlier = self->reply;
    TRY(perform(session, attempt, &self->reply));
    /* That a last try was cut off by the deadline says less than why the one before it failed. */
    if (self->reply.failure == HTTP_STALLED && self->tries.failures > 0 &&
        attempt->patience_ms < self->tries.limit_ms / 2 &&
        http_is_transient(earlier.failure, earlier.status))
        self->reply = earlier;
    if (call->range && call->range->next - before >= FRESH_START_BYTES) {
        note_answer(session);
        start_tries(self);
    } else if (was_long_upload(self, started_ms) && self->long_uploads++ < MAX_LONG_UPLOADS) {
        start_tries(self);
    }
    return FLASHSTORE_OK;
}

static bool wait_to_retry(effort *self)
{
    s3_session *session = self->session;
    if (in_outage(session))
        return false;
    if (retry_after(&self->tries, self->reply.failure, session->answers > 0))
        return true;
    if (session->answers == self->answers && !cancel_flag_is_set(self->tries.cancelled))
        session->outage_ends_ms = clock_now_ms() + self->tries.limit_ms;
    return false;
}

static flashstore_status decide_on_retry(effort *self, s3_verdict verdict, bool *again)
{
    s3_session *session = self->session;
    *again = verdict == S3_TRANSIENT && wait_to_retry(self);
    if (verdict == S3_TRANSIENT)
        return FLASHSTORE_OK;
    note_answer(session);
    if (self->corrections++ == MAX_CORRECTIONS)
        return FLASHSTORE_OK;
    if (verdict == S3_BAD_CREDENTIALS)
        return credential_cache_replace(session->credentials, self->attempt.call->cancelled,
                                        &self->attempt.credentials, again);
    if (verdict == S3_BAD_CLOCK && self->reply.server_time != 0) {
        session->skew_seconds = self->reply.server_time - time(NULL);
        *again = true;
    }
    return FLASHSTORE_OK;
}

static flashstore_status pursue(effort *self)
{
    s3_verdict verdict;
    bool again;
    start_tries(self);
    do {
        TRY(try_once(self));
        verdict = s3_judge(&self->attempt, &self->reply);
        TRY(decide_on_retry(self, verdict, &again));
    } while (again);
    if (verdict == S3_DONE)
        return FLASHSTORE_OK;
    return s3_fail(&self->attempt, &self->reply, verdict,
                   credential_cache_source(self->session->credentials), &self->tries);
}

flashstore_status s3_session_call(s3_session *session, const s3_call *call)
{
    effort self = {.session = session, .attempt = {.settings = &session->settings, .call = call}};
    flashstore_status status = pursue(&self);
    secret_wipe(&self.attempt.credentials, sizeof self.attempt.credentials);
    if (status != FLASHSTORE_OK)
        TRY(cancel_flag_check(call->cancelled));
    return status;
}
