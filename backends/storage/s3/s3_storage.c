/* Each request has a thread to itself, and each call on that thread a connection. A read of several
 * ranges hands them to further threads. */
#include "backends/storage/s3/s3_storage.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/storage/blocking_storage.h"
#include "backends/storage/request.h"
#include "backends/storage/s3/conditional.h"

enum {
    MAX_THREADS = 64,
    DESCRIPTORS_PER_CONNECTION = 4,
    MAX_EMPTY_PAGES = 10000
};

typedef struct s3_storage {
    s3_url url;
    pid_t process;
    s3_session *session;
    request_pool *range_pool;
    s3_conditional conditional;
} s3_storage;

/* A read of several ranges. */
typedef struct reading {
    const s3_call *call;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    size_t unfinished;
    kept_error error;
    bool has_failed; /* a cancel flag, for the ranges that have not begun */
} reading;

typedef struct range_request {
    flashstore_request request; /* its owner is the reading */
    s3_range *range;
} range_request;

static s3_call call_for(const s3_storage *storage, s3_verb verb, const flashstore_request *request)
{
    s3_call call = {.verb = verb, .cancelled = request->cancelled};
    snprintf(call.key, sizeof call.key, "%s%s", storage->url.prefix,
             request->name ? request->name : "");
    return call;
}

static bool is_for_a_cache(const flashstore_request *request)
{
    return strncmp(request->name, FLASHSTORE_CACHE_PREFIX, strlen(FLASHSTORE_CACHE_PREFIX)) == 0;
}

static flashstore_status run_put(void *context, flashstore_request *request, request_thread *thread)
{
    (void)thread;
    s3_storage *storage = context;
    uint64_t end;
    TRY(request_check_put(request, &end));
    s3_call call = call_for(storage, S3_PUT, request);
    call.body = (http_body){.pieces = request->pieces, .count = request->piece_count};
    /* A cache's objects may expire. A store's may not, since its newest snapshot can use its oldest
     * packs. */
    call.must_last = !is_for_a_cache(request);
    return s3_session_call(storage->session, &call);
}

static flashstore_status run_range(void *session, flashstore_request *request,
                                   request_thread *thread)
{
    (void)thread;
    const reading *read = request->owner;
    TRY(cancel_flag_check(&read->has_failed));
    s3_call call = *read->call;
    call.range = ((range_request *)request)->range;
    return s3_session_call(session, &call);
}

static void end_range(flashstore_request *request, flashstore_status status, const char *message)
{
    (void)message;
    reading *read = request->owner;
    pthread_mutex_lock(&read->lock);
    error_keep(&read->error, status);
    if (status != FLASHSTORE_OK)
        cancel_flag_set(&read->has_failed);
    if (--read->unfinished == 0)
        pthread_cond_signal(&read->ended);
    pthread_mutex_unlock(&read->lock);
}

static flashstore_status read_ranges(s3_storage *storage, const s3_call *call, size_t count)
{
    range_request *requests = calloc(count, sizeof *requests);
    if (!requests)
        return FAIL_NO_MEMORY();
    reading read = {.call = call,
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .ended = PTHREAD_COND_INITIALIZER,
                    .unfinished = count};
    for (size_t i = 0; i < count; i++) {
        requests[i] = (range_request){{.struct_size = sizeof(flashstore_request),
                                       .done = end_range,
                                       .owner = &read,
                                       .cancelled = call->cancelled},
                                      &call->range[i]};
        request_pool_submit(storage->range_pool, run_range, &requests[i].request);
    }
    pthread_mutex_lock(&read.lock);
    while (read.unfinished > 0)
        pthread_cond_wait(&read.ended, &read.lock);
    pthread_mutex_unlock(&read.lock);
    pthread_cond_destroy(&read.ended);
    pthread_mutex_destroy(&read.lock);
    free(requests);
    return error_raise(&read.error);
}

static flashstore_status run_read(void *context, flashstore_request *request,
                                  request_thread *thread)
{
    (void)thread;
    s3_storage *storage = context;
    uint64_t end;
    size_t count;
    TRY(request_check_read(request, &end));
    s3_call call = call_for(storage, S3_GET, request);
    call.may_be_empty = end == 0;
    uint64_t range_bytes = is_for_a_cache(request) ? S3_CACHE_RANGE_BYTES : S3_STORE_RANGE_BYTES;
    TRY(s3_ranges_plan(request, end, range_bytes, &call.range, &count));
    flashstore_status status =
        count == 1 ? s3_session_call(storage->session, &call) : read_ranges(storage, &call, count);
    free(call.range);
    return status;
}

static void report_page(const s3_storage *storage, const s3_call *call, flashstore_request *request)
{
    for (size_t i = 0; i < call->page->count; i++) {
        const s3_entry *entry = &call->page->entries[i];
        if (strncmp(entry->key, call->key, strlen(call->key)) != 0)
            continue;
        const char *name = entry->key + strlen(storage->url.prefix);
        if (object_name_is_valid(name))
            request->found(request, name, entry->size);
    }
}

static flashstore_status list_pages(s3_storage *storage, const s3_call *call,
                                    flashstore_request *request)
{
    s3_page *page = call->page;
    for (uint32_t empty_pages = 0;; memcpy(page->marker, page->next_marker, S3_MARKER_BYTES)) {
        TRY(s3_session_call(storage->session, call));
        empty_pages = page->count ? 0 : empty_pages + 1;
        if (*page->next_marker &&
            (strcmp(page->next_marker, page->marker) == 0 || empty_pages == MAX_EMPTY_PAGES))
            return FAIL(FLASHSTORE_IO, "the server's listing of s3://%s/%s never ends",
                        storage->url.bucket, call->key);
        report_page(storage, call, request);
        if (!*page->next_marker)
            return FLASHSTORE_OK;
    }
}

static flashstore_status run_list(void *context, flashstore_request *request,
                                  request_thread *thread)
{
    (void)thread;
    if (request->name && strlen(request->name) > FLASHSTORE_MAX_OBJECT_NAME_BYTES)
        return FLASHSTORE_OK;
    s3_page page = {0};
    s3_call call = call_for(context, S3_LIST, request);
    call.page = &page;
    flashstore_status status = list_pages(context, &call, request);
    s3_page_clear(&page);
    return status;
}

static flashstore_status run_remove(void *context, flashstore_request *request,
                                    request_thread *thread)
{
    (void)thread;
    s3_storage *storage = context;
    TRY(request_check_name(request));
    s3_call call = call_for(storage, S3_DELETE, request);
    return s3_session_call(storage->session, &call);
}

static void close_storage(void *context)
{
    s3_storage *storage = context;
    /* A forked child has none of the threads, and must not shut down its parent's connections. */
    if (storage->process != getpid())
        return;
    if (storage->range_pool)
        request_pool_destroy(storage->range_pool);
    s3_session_destroy(storage->session);
    free(storage);
}

static const s3_client *client_of(const s3_url *url)
{
    return url->libs3 ? &s3_libs3_client : &s3_curl_client;
}

static flashstore_status start(s3_storage *storage, const char *url,
                               const flashstore_s3_options *options, uint32_t threads,
                               uint32_t connections)
{
    TRY(s3_url_parse(url, &storage->url));
    TRY(s3_session_create(&storage->url, client_of(&storage->url), options, connections,
                          &storage->session));
    storage->conditional = (s3_conditional){.session = storage->session, .url = &storage->url};
    return request_pool_create(threads, storage->session, NULL, &storage->range_pool);
}

flashstore_status s3_storage_open(const char *url, const flashstore_s3_options *options,
                                  flashstore_storage *storage)
{
    s3_storage *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_NO_MEMORY();
    opened->process = getpid();
    /* The threads of requests and those of ranges share the connections. */
    uint32_t connections = affordable_count(DESCRIPTORS_PER_CONNECTION, 2 * MAX_THREADS);
    uint32_t threads = connections < MAX_THREADS ? connections : MAX_THREADS;
    flashstore_status status = start(opened, url, options, threads, connections);
    if (status != FLASHSTORE_OK) {
        close_storage(opened);
        return status;
    }
    blocking_storage blocking = {.context = opened,
                                 .put = run_put,
                                 .read = run_read,
                                 .list = run_list,
                                 .remove = run_remove,
                                 .close = close_storage,
                                 .description = client_of(&opened->url)->description,
                                 .connections = threads,
                                 .threads = threads};
    return blocking_storage_open(&blocking, storage);
}

bool s3_storage_as_conditional(const flashstore_storage *storage, conditional_storage *found)
{
    s3_storage *own = blocking_storage_context(storage, run_read);
    if (!own || own->url.libs3)
        return false;
    *found = (conditional_storage){&own->conditional, s3_conditional_read, s3_conditional_replace};
    return true;
}

bool s3_storage_built(void)
{
    return true;
}

bool s3_libs3_built(void)
{
    return s3_libs3_client.perform != NULL;
}
