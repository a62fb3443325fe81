#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backends/storage/s3/client.h"
#include "backends/storage/s3/signature.h"
#include "support/secret.h"

typedef struct address {
    char path[sizeof((http_url *)0)->path + ESCAPED_BYTES(S3_MAX_KEY_BYTES) + 1];
    char query[ESCAPED_BYTES(S3_MARKER_BYTES + S3_MAX_KEY_BYTES) + 128];
} address;

typedef struct download {
    s3_range *range;
    uint64_t received_bytes;
} download;

static void write_list_query(const s3_call *call, char *query)
{
    if (*call->page->marker) {
        query = url_escape(stpcpy(query, "continuation-token="), call->page->marker, "");
        query = stpcpy(strchr(query, '\0'), "&");
    }
    /* Unescaped, another program's key with a control character would spoil the XML. */
    url_escape(stpcpy(query, "encoding-type=url&list-type=2&prefix="), call->key, "");
}

static void locate(const s3_attempt *attempt, address *where)
{
    const s3_call *call = attempt->call;
    char *end = stpcpy(where->path, attempt->settings->server.path);
    *where->query = '\0';
    if (call->verb == S3_LIST)
        write_list_query(call, where->query);
    if (call->verb != S3_LIST || attempt->settings->url.addressing == S3_ADDRESSING_VIRTUAL)
        url_escape(stpcpy(end, "/"), call->verb == S3_LIST ? "" : call->key, "/");
}

static bool take_bytes(void *context, const http_response *response, const void *data, size_t size)
{
    download *self = context;
    if (response->first_byte > self->range->end)
        return false;
    uint64_t offset = response->first_byte + self->received_bytes;
    self->received_bytes += size;
    return s3_range_take(self->range, offset, data, size);
}

/* S3 can report an error in place of a listing, after it has sent 200. */
static void take_listing(s3_page *page, text body, s3_reply *reply)
{
    if (s3_page_parse(page, body) == FLASHSTORE_OK)
        return;
    flashstore_fail(FLASHSTORE_IO, "the answer is no S3 listing: %s", flashstore_error_message());
    kept_error problem;
    error_message_save(&problem);
    xml_parse_reason(body, &reply->reason);
    if (!*reply->reason.code)
        s3_reply_fail(reply, HTTP_PERMANENT, problem.message);
}

/* Says only how large the object is if it does not fit. */
static void take_whole(s3_whole *whole, const http_response *response, s3_reply *reply)
{
    reply->object_bytes = response->body_bytes;
    if (response->body_bytes > whole->room)
        return;
    if (!*response->etag)
        s3_reply_fail(reply, HTTP_PERMANENT, "the answer has no ETag, which a condition needs");
    snprintf(whole->object.tag.text, sizeof whole->object.tag.text, "%s", response->etag);
    whole->object.size = response->body_bytes;
    if (response->body)
        memcpy(whole->object.bytes, response->body, response->body_bytes);
}

static bool proves_no_write(const http_response *response)
{
    bool is_refusal = response->failure == HTTP_ANSWERED &&
                      (response->status / 100 == 4 || response->status == 507);
    return response->sendings == 0 || (response->sendings == 1 && is_refusal);
}

static void take_response(const s3_call *call, const http_response *response, s3_reply *reply)
{
    text body = text_trimmed(response->body, response->body_bytes);
    bool succeeded = response->status / 100 == 2;
    reply->status = response->status;
    reply->server_time = response->date;
    if (succeeded)
        reply->object_bytes = response->whole_bytes;
    if (call->whole && !proves_no_write(response))
        call->whole->is_in_doubt = true;
    if (response->failure != HTTP_ANSWERED) {
        s3_reply_fail(reply, response->failure, response->problem);
    } else if (succeeded && call->whole && call->verb == S3_GET_WHOLE) {
        take_whole(call->whole, response, reply);
    } else if (!succeeded || (call->verb != S3_LIST && body.length > 0)) {
        xml_parse_reason(body, &reply->reason);
        if (!succeeded && *response->noted)
            text_show(reply->reason.region, sizeof reply->reason.region, text_of(response->noted));
    } else if (call->verb == S3_LIST) {
        take_listing(call->page, body, reply);
    } else if (call->must_last && strstr(response->noted, "expiry-date")) {
        reply->will_expire = true;
        text_show(reply->reason.message, sizeof reply->reason.message, text_of(response->noted));
    }
}

static void exchange(http_connection *connection, const s3_attempt *attempt,
                     const http_request *request, const signature_headers *signature,
                     s3_reply *reply)
{
    const s3_call *call = attempt->call;
    const char *headers[8] = {signature->authorization, signature->date, signature->payload};
    size_t count = 3;
    char range[64], checksum[64], condition[32 + sizeof(object_tag)];
    download fetched = {.range = call->range};
    if (*signature->token)
        headers[count++] = signature->token;
    if (attempt->settings->url.requester_pays)
        headers[count++] = SIGNED_PAYER_HEADER;
    if (*attempt->checksum) {
        snprintf(checksum, sizeof checksum, "Content-MD5: %s", attempt->checksum);
        headers[count++] = checksum;
    }
    if (call->verb == S3_GET) {
        snprintf(range, sizeof range, "Range: bytes=%" PRIu64 "-%" PRIu64, call->range->next,
                 call->range->end - 1);
        headers[count++] = range;
    }
    if (call->verb == S3_PUT && call->whole) {
        const char *tag = call->whole->object.tag.text;
        snprintf(condition, sizeof condition, "%s: %s", *tag ? "If-Match" : "If-None-Match",
                 *tag ? tag : "*");
        headers[count++] = condition;
    }
    http_request whole = *request;
    whole.headers = headers;
    whole.sink = call->verb == S3_GET ? take_bytes : NULL;
    whole.context = &fetched;
    http_response response;
    http_perform(connection, &whole, &response);
    take_response(call, &response, reply);
    http_response_free(&response);
}

static flashstore_status perform(void **connection, const s3_attempt *attempt, s3_reply *reply)
{
    static const char *const methods[] = {[S3_PUT] = "PUT",
                                          [S3_GET] = "GET",
                                          [S3_LIST] = "GET",
                                          [S3_DELETE] = "DELETE",
                                          [S3_GET_WHOLE] = "GET"};
    const s3_settings *settings = attempt->settings;
    if (!*connection) {
        http_connection *created;
        TRY(http_connection_create(&created));
        *connection = created;
    }
    address where;
    locate(attempt, &where);
    char target[sizeof where];
    snprintf(target, sizeof target, "%s%s%s", where.path, *where.query ? "?" : "", where.query);
    http_request request = {.method = methods[attempt->call->verb],
                            .server = &settings->server,
                            .target = target,
                            .body = attempt->call->body,
                            .ca_file = settings->ca_file,
                            .limits = attempt->limits,
                            .noted_header = "x-amz-bucket-region",
                            .noted_header_of_success = "x-amz-expiration"};
    signed_request summary = {request.method, settings->server.authority,  where.path,
                              where.query,    settings->url.region,        attempt->time,
                              NULL,           settings->url.requester_pays};
    signature_headers signature;
    TRY(signature_make(&summary, &attempt->credentials, &signature));
    exchange(*connection, attempt, &request, &signature, reply);
    secret_wipe(signature.token, strlen(signature.token));
    return FLASHSTORE_OK;
}

static flashstore_status prepare(const s3_settings *settings)
{
    (void)settings;
    return http_load();
}

static void disconnect(void *connection)
{
    http_connection_close(connection);
}

const s3_client s3_curl_client = {"S3, libcurl", prepare, perform, disconnect};
