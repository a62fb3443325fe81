#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "backends/storage/s3/libs3_library.h"
#include "support/array.h"

enum {
    MAX_KEY_ID_BYTES = 79, /* what fits its Authorization header */
    MAX_SECRET_BYTES = 64  /* it cuts a longer one, where HMAC would hash it */
};

/* It sees the header only if it is written just so. */
#define NO_LENGTH "libs3 finds no Content-Length in the answer: leave out client=libs3"

typedef struct exchange {
    const s3_call *call;
    s3_reply *reply;
    http_body body;
    uint64_t moved_bytes;
    uint64_t length; /* of the answer's body */
    uint64_t offset; /* in the object, of the next byte to come */
    const char *checksum;
    const char *marker; /* after which a listing starts */
    bool confirms;      /* it only asks for the size of what was put */
    bool truncated;
    bool ended;
} exchange;

/* libs3 shows neither the status nor Content-Range, so the length must tell what is coming. */
static S3Status take_properties(const S3ResponseProperties *properties, void *context)
{
    exchange *self = context;
    const s3_range *range = self->call->range;
    self->length = properties->contentLength;
    if (range) {
        uint64_t asked = range->end - range->next;
        self->offset = self->length > asked ? 0 : range->next;
        if (self->length != asked)
            self->reply->object_bytes = self->offset + self->length;
    }
    return S3StatusOK;
}

static int give_bytes(int room, char *buffer, void *context)
{
    exchange *self = context;
    size_t given = http_body_read(&self->body, buffer, (size_t)room);
    self->moved_bytes += given;
    return (int)given;
}

static S3Status take_bytes(int size, const char *data, void *context)
{
    exchange *self = context;
    if (self->length == 0) {
        /* There is no telling where these bytes belong. */
        s3_reply_fail(self->reply, HTTP_PERMANENT, NO_LENGTH);
        return S3StatusAbortedByCallback;
    }
    bool wanted = s3_range_take(self->call->range, self->offset, data, (size_t)size);
    self->offset += (uint64_t)size;
    self->moved_bytes += (uint64_t)size;
    return wanted ? S3StatusOK : S3StatusAbortedByCallback;
}

static S3Status take_keys(int truncated, const char *marker, int count,
                          const S3ListBucketContent *contents, int prefix_count,
                          const char **prefixes, void *context)
{
    (void)marker;
    (void)prefix_count;
    (void)prefixes;
    exchange *self = context;
    self->truncated = truncated;
    for (int i = 0; i < count; i++) {
        text key = {contents[i].key, strlen(contents[i].key)};
        self->moved_bytes += key.length;
        /* libs3 ignores what its last callback returns, so the reply must say it. */
        if (s3_page_add(self->call->page, key, contents[i].size) != FLASHSTORE_OK) {
            s3_reply_fail(self->reply, HTTP_PERMANENT, flashstore_error_message());
            return S3StatusAbortedByCallback;
        }
    }
    return S3StatusOK;
}

static void take_outcome(S3Status status, const S3ErrorDetails *details, void *context)
{
    exchange *self = context;
    self->ended = true;
    if (self->reply->failure == HTTP_ANSWERED)
        libs3_translate(status, details, self->reply);
}

static void wait_for_socket(S3RequestContext *context)
{
    fd_set readable, writable, failed;
    FD_ZERO(&readable);
    FD_ZERO(&writable);
    FD_ZERO(&failed);
    int last = -1;
    libs3.get_request_context_fdsets(context, &readable, &writable, &failed, &last);
    /* No socket is shown while a name is resolved, or if its number is beyond select(). */
    uint64_t wait_ms = min_u64((uint64_t)libs3.get_request_context_timeout(context),
                               last < 0 ? 1 : CANCEL_POLL_MS);
    select(last + 1, &readable, &writable, &failed,
           &(struct timeval){.tv_usec = (suseconds_t)wait_ms * 1000});
}

/* libs3 can abort a request only by destroying its context. */
static void run_to_end(void **context, exchange *self, try_limits limits)
{
    stall_watch watch = stall_watch_start(limits, http_body_bytes(&self->body));
    int running;
    while (libs3.runonce_request_context(*context, &running) == S3StatusOK && !self->ended &&
           !stall_watch_expired(&watch, self->moved_bytes))
        wait_for_socket(*context);
    if (self->ended)
        return;
    s3_reply_fail(self->reply, HTTP_STALLED, "the server stalled");
    libs3.destroy_request_context(*context);
    *context = NULL;
}

static void queue(const S3BucketContext *bucket, S3RequestContext *context, exchange *self)
{
    static const S3PutObjectHandler put = {{take_properties, take_outcome}, give_bytes};
    static const S3GetObjectHandler get = {{take_properties, take_outcome}, take_bytes};
    static const S3ListBucketHandler list = {{take_properties, take_outcome}, take_keys};
    const s3_call *call = self->call;
    if (self->confirms)
        libs3.head_object(bucket, call->key, context, &get.responseHandler, self);
    else if (call->verb == S3_PUT)
        libs3.put_object(bucket, call->key, http_body_bytes(&call->body),
                         &(S3PutProperties){.md5 = self->checksum, .expires = -1}, context, &put,
                         self);
    else if (call->verb == S3_GET)
        libs3.get_object(bucket, call->key, NULL, call->range->next,
                         call->range->end - call->range->next, context, &get, self);
    else if (call->verb == S3_LIST)
        libs3.list_bucket(bucket, call->key, *self->marker ? self->marker : NULL, NULL,
                          S3_PAGE_KEYS, context, &list, self);
    else
        libs3.delete_object(bucket, call->key, context, &get.responseHandler, self);
}

/* libs3 dates a request with gmtime(), which is not thread-safe, and in the current language.
 * Nothing is sent yet, so the lock is brief. */
static void start(const S3BucketContext *bucket, S3RequestContext *context, exchange *self)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    locale_t english = newlocale(LC_ALL_MASK, "C", NULL), usual = uselocale(english);
    pthread_mutex_lock(&lock);
    queue(bucket, context, self);
    pthread_mutex_unlock(&lock);
    uselocale(usual);
    if (english)
        freelocale(english);
}

/* libs3 takes "100 Continue" for an upload's status. So it reports a refusal that has no XML body
 * as a success; and, where no such line came, a success as a broken connection. */
static void confirm_put(const S3BucketContext *bucket, void **context, const s3_attempt *attempt,
                        s3_reply *reply)
{
    s3_reply second = {0};
    exchange head = {.call = attempt->call, .reply = &second, .confirms = true};
    start(bucket, *context, &head);
    run_to_end(context, &head, attempt->limits);
    if (second.status == 200 && head.length == http_body_bytes(&attempt->call->body))
        *reply = second;
    else if (second.status == 200 && head.length == 0)
        s3_reply_fail(reply, HTTP_PERMANENT, NO_LENGTH);
    else if (reply->failure == HTTP_ANSWERED)
        s3_reply_fail(reply, HTTP_BROKEN, "the object is not there after its upload");
}

static const char *last_key(const s3_page *page)
{
    return page->count > 0 ? page->entries[page->count - 1].key : page->marker;
}

/* libs3 reports success for an answer that broke off or is no listing, and may never pass on that
 * there is a next page. So a listing ends only if a second answer agrees that nothing follows. */
static void mark_next_page(const S3BucketContext *bucket, void **context, const s3_attempt *attempt,
                           const exchange *first)
{
    s3_page *page = attempt->call->page;
    size_t count = page->count;
    if (!first->truncated) {
        exchange again = {.call = attempt->call, .reply = first->reply, .marker = last_key(page)};
        start(bucket, *context, &again);
        run_to_end(context, &again, attempt->limits);
    }
    if (first->truncated || page->count > count)
        snprintf(page->next_marker, S3_MARKER_BYTES, "%s", last_key(page));
}

static flashstore_status check_credentials(const s3_credentials *credentials)
{
    if (*credentials->session_token)
        return FAIL(FLASHSTORE_UNSUPPORTED,
                    "libs3 cannot send temporary credentials: leave out client=libs3");
    if (strlen(credentials->access_key_id) > MAX_KEY_ID_BYTES ||
        strlen(credentials->secret_access_key) > MAX_SECRET_BYTES)
        return FAIL(FLASHSTORE_UNSUPPORTED,
                    "libs3 would cut an access key id of over %d bytes, or a secret of over %d "
                    "bytes: leave out client=libs3",
                    MAX_KEY_ID_BYTES, MAX_SECRET_BYTES);
    return FLASHSTORE_OK;
}

static flashstore_status perform(void **connection, const s3_attempt *attempt, s3_reply *reply)
{
    const s3_url *url = &attempt->settings->url;
    const s3_call *call = attempt->call;
    TRY(check_credentials(&attempt->credentials));
    S3RequestContext *created = *connection;
    if (!created && libs3.create_request_context(&created) != S3StatusOK)
        return FAIL_NO_MEMORY();
    *connection = created;
    S3BucketContext bucket = {url->endpoint.authority,
                              url->bucket,
                              S3ProtocolHTTP,
                              url->addressing == S3_ADDRESSING_VIRTUAL ? S3UriStyleVirtualHost
                                                                       : S3UriStylePath,
                              attempt->credentials.access_key_id,
                              attempt->credentials.secret_access_key};
    exchange self = {.call = call,
                     .reply = reply,
                     .body = call->body,
                     .checksum = attempt->checksum,
                     .marker = call->page ? call->page->marker : ""};
    start(&bucket, *connection, &self);
    run_to_end(connection, &self, attempt->limits);
    bool seems_done = reply->failure == HTTP_ANSWERED && reply->status == 200;
    bool was_sent = self.moved_bytes == http_body_bytes(&self.body);
    if (call->verb == S3_LIST && seems_done)
        mark_next_page(&bucket, connection, attempt, &self);
    if (call->verb == S3_PUT && (seems_done || (was_sent && reply->failure == HTTP_BROKEN)))
        confirm_put(&bucket, connection, attempt, reply);
    return FLASHSTORE_OK;
}

static flashstore_status prepare(const s3_settings *settings)
{
    const char *problem = NULL;
    if (settings->server.tls)
        problem = "does not verify certificates, so it takes only an http:// endpoint";
    else if (*settings->url.endpoint.path)
        problem = "cannot sign for an endpoint that has a path";
    else if (strchr(settings->url.prefix, ' '))
        problem = "would turn the space in the prefix into a '+'";
    else if (settings->url.requester_pays)
        problem = "cannot say that the requester pays";
    if (problem)
        return FAIL(FLASHSTORE_UNSUPPORTED, "libs3 %s: leave out client=libs3", problem);
    return libs3_load();
}

static void disconnect(void *connection)
{
    libs3.destroy_request_context(connection);
}

const s3_client s3_libs3_client = {"S3, libs3", prepare, perform, disconnect};
