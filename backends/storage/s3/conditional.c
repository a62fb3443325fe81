#include "backends/storage/s3/conditional.h"

#include <stdio.h>
#include <string.h>

#include "support/secret.h"
#include "support/thread.h"

#define PROBE_NAME "probe"
#define WRONG_TAG "\"00000000000000000000000000000000\""

enum {
    RACERS = 4,
    RACES = 2, /* to create the probe, and to replace it */
    PROBE_BYTES = 16
};

/* One call, on a thread of its own. */
typedef struct job {
    s3_session *session;
    s3_call call;
    s3_whole whole;
    flashstore_piece piece;
    uint8_t probe_bytes[PROBE_BYTES];
    kept_error failure;
} job;

static void prepare(job *work, const s3_conditional *self, s3_verb verb,
                    const conditional_object *object)
{
    *work = (job){.session = self->session,
                  .whole.object = *object,
                  .piece = {0, object->bytes, object->size},
                  .call = {.verb = verb,
                           .whole = &work->whole,
                           .must_last = verb == S3_PUT,
                           .cancelled = cancel_current_flag()}};
    if (verb == S3_PUT)
        work->call.body = (http_body){.pieces = &work->piece, .count = 1};
    snprintf(work->call.key, sizeof work->call.key, "%s%s", self->url->prefix, object->name);
}

static void *perform(void *argument)
{
    job *work = argument;
    error_keep(&work->failure, s3_session_call(work->session, &work->call));
    return NULL;
}

static flashstore_status run(job *work)
{
    TRY(thread_run("flashstore-auth", perform, work));
    return error_raise(&work->failure);
}

flashstore_status s3_conditional_read(void *context, conditional_object *object, size_t room)
{
    job work;
    prepare(&work, context, S3_GET_WHOLE, object);
    work.whole.room = room;
    TRY(run(&work));
    *object = work.whole.object;
    return FLASHSTORE_OK;
}

static flashstore_status refuse_server(const s3_conditional *self, const char *fault)
{
    return FAIL(FLASHSTORE_UNSUPPORTED,
                "the server of s3://%s, or a proxy before it, %s, so two writers could overwrite "
                "each other's commits: upgrade it, or keep the keys in Vault or a folder",
                self->url->bucket, fault);
}

/* The bytes are random, so that each write gives the probe a new tag. */
static flashstore_status prepare_probe(job *work, const s3_conditional *self,
                                       const conditional_object *probe)
{
    prepare(work, self, S3_PUT, probe);
    work->piece = (flashstore_piece){0, work->probe_bytes, PROBE_BYTES};
    return random_fill(work->probe_bytes, PROBE_BYTES);
}

/* Some servers check a condition only if the object exists, as it does for the second try. */
static flashstore_status require_refusal(const s3_conditional *self, const char *name,
                                         const object_tag *tag, const char *fault)
{
    for (int tries = 0; tries < 2; tries++) {
        job work;
        TRY(prepare_probe(&work, self, &(conditional_object){.name = name, .tag = *tag}));
        flashstore_status status = run(&work);
        if (status != FLASHSTORE_OK)
            return status == FLASHSTORE_CONFLICT ? FLASHSTORE_OK : status;
    }
    return refuse_server(self, fault);
}

/* Writes under one condition, many times at once. Nobody need win, since another host may. */
static flashstore_status race(const s3_conditional *self, const char *name)
{
    conditional_object probe = {.name = name, .bytes = (uint8_t[PROBE_BYTES]){0}};
    flashstore_status status = s3_conditional_read((void *)self, &probe, PROBE_BYTES);
    TRY(status == FLASHSTORE_NOT_FOUND ? FLASHSTORE_OK : status);
    job racers[RACERS];
    pthread_t threads[RACERS];
    for (size_t i = 0; i < RACERS; i++)
        TRY(prepare_probe(&racers[i], self, &probe));
    kept_error failure = {0};
    size_t started = 0, winners = 0;
    while (started < RACERS && (status = thread_start(&threads[started], "flashstore-auth", perform,
                                                      &racers[started])) == FLASHSTORE_OK)
        started++;
    error_keep(&failure, status);
    for (size_t i = 0; i < started; i++) {
        thread_join(threads[i]);
        winners += racers[i].failure.status == FLASHSTORE_OK;
        if (racers[i].failure.status != FLASHSTORE_CONFLICT)
            error_keep(&failure, error_raise(&racers[i].failure));
    }
    return winners > 1 ? refuse_server(self, "lets several writes pass one condition")
                       : error_raise(&failure);
}

static flashstore_status check_server(s3_conditional *self, const conditional_object *object)
{
    char name[FLASHSTORE_MAX_OBJECT_NAME_BYTES + 1];
    const char *slash = strrchr(object->name, '/');
    snprintf(name, sizeof name, "%.*s" PROBE_NAME, slash ? (int)(slash + 1 - object->name) : 0,
             object->name);
    if (!self->has_refused_wrong_tag)
        TRY(require_refusal(self, name, &(object_tag){WRONG_TAG}, "ignores If-Match"));
    self->has_refused_wrong_tag = true;
    if (*object->tag.text)
        return FLASHSTORE_OK;
    for (int races = 0; races < RACES; races++)
        TRY(race(self, name));
    return require_refusal(self, name, &(object_tag){""}, "ignores If-None-Match");
}

flashstore_status s3_conditional_replace(void *context, const conditional_object *object,
                                         bool *is_in_doubt)
{
    *is_in_doubt = false;
    TRY(check_server(context, object));
    job work;
    prepare(&work, context, S3_PUT, object);
    flashstore_status status = run(&work);
    *is_in_doubt = work.whole.is_in_doubt;
    return status;
}
