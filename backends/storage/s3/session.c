#include "backends/storage/s3/session.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "backends/storage/s3/connections.h"
#include "backends/storage/s3/credentials/cache.h"
#include "backends/storage/s3/outcome.h"
#include "support/array.h"
#include "support/clock.h"
#include "support/secret.h"

enum {
    MAX_CORRECTIONS = 3, /* of the clock, the credentials or the checksum, in one call */
    MAX_LONG_UPLOADS = 3,
    OUTAGE_STALL_TIMEOUT_MS = 1000,
    FRESH_START_BYTES = 64 << 10
};

struct s3_session {
    s3_settings settings;
    const s3_client *client;
    credential_cache *credentials;
    s3_connections *connections;
    latency_history latencies;

    _Atomic int64_t skew_seconds;
    atomic_bool demands_checksums; /* the server has refused an upload without one */
    _Atomic uint64_t answers;      /* how many calls got a final answer, or made progress */
    /* An outage begins when a call times out and no other was answered meanwhile. Until it ends,
     * each call gets one short try. Otherwise every queued call would take a whole timeout. */
    _Atomic uint64_t outage_ends_ms;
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
    s3_session *created = calloc(1, sizeof *created);
    if (!created)
        return FAIL_NO_MEMORY();
    created->client = client;
    created->latencies = LATENCY_HISTORY_INITIAL;
    flashstore_status status = s3_connections_create(client, max_calls, &created->connections);
    if (status == FLASHSTORE_OK)
        status = configure(created, url, options);
    if (status == FLASHSTORE_OK)
        *session = created;
    else
        s3_session_destroy(created);
    return status;
}

void s3_session_destroy(s3_session *session)
{
    if (!session)
        return;
    s3_connections_destroy(session->connections);
    credential_cache_destroy(session->credentials);
    free(session);
}

typedef struct running_call {
    s3_session *session;
    s3_attempt attempt;
    s3_reply reply;
    s3_outcome outcome; /* on the last try */
    retry tries;
    timed_request timed;
    uint32_t corrections;
    uint32_t long_uploads;
    uint64_t answers; /* the session's, when the tries began */
} running_call;

static bool in_outage(const s3_session *session)
{
    return clock_now_ms() < session->outage_ends_ms;
}

static void start_tries(running_call *self)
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
static bool was_long_upload(const running_call *self, uint64_t started_ms)
{
    return self->attempt.call->verb == S3_PUT && self->reply.failure != HTTP_STALLED &&
           clock_now_ms() - started_ms > self->tries.limit_ms / 2;
}

/* A connection that failed may lead to a faulty node, so the next try takes a new one. One that got
 * no answer may have lost its route or its place in a NAT table, and then so have the idle ones. */
static void release_connection(const running_call *self, void *connection)
{
    s3_session *session = self->session;
    if (connection && self->outcome == S3_TRANSIENT)
        session->client->disconnect(connection);
    else if (connection)
        s3_connections_keep(session->connections, connection);
    if (self->outcome == S3_TRANSIENT && self->reply.failure != HTTP_ANSWERED &&
        !cancel_flag_is_set(self->tries.cancelled))
        s3_connections_close_idle(session->connections);
}

static flashstore_status perform(running_call *self)
{
    s3_session *session = self->session;
    const s3_call *call = self->attempt.call;
    uint64_t bytes =
        call->range ? call->range->end - call->range->next : http_body_bytes(&call->body);
    void *connection =
        self->outcome == S3_TRANSIENT ? NULL : s3_connections_take(session->connections);
    self->reply = (s3_reply){.object_bytes = HTTP_UNKNOWN};
    timed_request_begin_try(&self->timed, bytes);
    flashstore_status status = session->client->perform(&connection, &self->attempt, &self->reply);
    self->outcome =
        status == FLASHSTORE_OK ? s3_classify(&self->attempt, &self->reply) : S3_REFUSED;
    if (self->outcome == S3_DONE || self->outcome == S3_MISSING)
        timed_request_note_success(&self->timed, self->outcome == S3_DONE ? bytes : 0);
    release_connection(self, connection);
    return status;
}

static flashstore_status try_once(running_call *self)
{
    s3_session *session = self->session;
    s3_attempt *attempt = &self->attempt;
    const s3_call *call = attempt->call;
    TRY(cancel_flag_check(call->cancelled));
    if (call->verb == S3_PUT && !*attempt->checksum &&
        (session->settings.url.checksum || session->demands_checksums))
        TRY(s3_checksum_of(&call->body, call->cancelled, attempt->checksum));
    TRY(credential_cache_get(session->credentials, call->cancelled, &attempt->credentials));
    attempt->time = time(NULL) + session->skew_seconds;
    attempt->limits.stall_timeout_ms =
        in_outage(session) ? OUTAGE_STALL_TIMEOUT_MS : retry_stall_timeout_ms(&self->tries);
    if (call->page)
        s3_page_clear(call->page);
    uint64_t before = call->range ? call->range->next : 0, started_ms = clock_now_ms();
    s3_reply earlier = self->reply;
    TRY(perform(self));
    /* If the deadline cut the last try short, report why the try before it failed. */
    if (self->reply.failure == HTTP_STALLED && self->tries.failures > 0 &&
        !self->timed.is_given_up && attempt->limits.stall_timeout_ms < self->tries.limit_ms / 2 &&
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

static bool wait_to_retry(running_call *self)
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

static flashstore_status decide_on_retry(running_call *self, bool *again)
{
    s3_outcome outcome = self->outcome;
    s3_session *session = self->session;
    *again = outcome == S3_TRANSIENT && (self->timed.is_given_up || wait_to_retry(self));
    if (outcome == S3_TRANSIENT)
        return FLASHSTORE_OK;
    note_answer(session);
    if (self->corrections++ == MAX_CORRECTIONS)
        return FLASHSTORE_OK;
    if (outcome == S3_BAD_CREDENTIALS)
        return credential_cache_replace(session->credentials, self->attempt.call->cancelled,
                                        &self->attempt.credentials, again);
    if (outcome == S3_NEEDS_CHECKSUM) {
        session->demands_checksums = true;
        *again = true;
    }
    if (outcome == S3_BAD_CLOCK && self->reply.server_time != 0) {
        session->skew_seconds = self->reply.server_time - time(NULL);
        *again = true;
    }
    return FLASHSTORE_OK;
}

static flashstore_status try_until_done(running_call *self)
{
    bool again;
    start_tries(self);
    do {
        TRY(try_once(self));
        TRY(decide_on_retry(self, &again));
    } while (again);
    if (self->outcome == S3_DONE)
        return FLASHSTORE_OK;
    return s3_fail(&self->attempt, &self->reply, self->outcome,
                   credential_cache_source(self->session->credentials), &self->tries);
}

flashstore_status s3_session_call(s3_session *session, const s3_call *call)
{
    running_call self = {
        .session = session,
        .attempt = {.settings = &session->settings,
                    .call = call,
                    .limits = {.cancelled = call->cancelled, .timed = &self.timed}},
        .timed = {.history = &session->latencies, .kind = call->verb}};
    TRY(s3_connections_reserve(session->connections, call->cancelled));
    flashstore_status status = try_until_done(&self);
    s3_connections_unreserve(session->connections);
    secret_wipe(&self.attempt.credentials, sizeof self.attempt.credentials);
    if (status != FLASHSTORE_OK)
        TRY(cancel_flag_check(call->cancelled));
    return status;
}
