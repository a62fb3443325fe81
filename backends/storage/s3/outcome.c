#include "backends/storage/s3/outcome.h"

#include <inttypes.h>
#include <string.h>

#include "backends/storage/s3/signature.h"
#include "support/clock.h"

static bool code_in(const s3_reply *reply, const char *codes)
{
    return server_reason_is(&reply->reason, codes);
}

static bool is_full(const s3_reply *reply)
{
    return reply->status == 507 ||
           code_in(reply, " QuotaExceeded XMinioStorageFull XMinioAdminBucketQuotaExceeded ");
}

static s3_outcome classify_success(const s3_call *call, s3_reply *reply)
{
    /* S3 can report an error after it has sent 200. */
    if (*reply->reason.code)
        return S3_TRANSIENT;
    if (reply->will_expire)
        return S3_REFUSED;
    if (call->verb == S3_PUT && *reply->reason.message) {
        s3_reply_fail(reply, HTTP_PERMANENT, "the answer is not S3's, but some other page");
        return S3_REFUSED;
    }
    if (call->verb == S3_GET_WHOLE && reply->object_bytes > call->whole->room)
        return S3_TOO_LONG;
    if (call->verb != S3_GET)
        return S3_DONE;
    if (reply->object_bytes < call->range->end)
        return call->may_be_empty ? S3_DONE : S3_TOO_SHORT;
    s3_reply_fail(reply, HTTP_BROKEN, "the server sent other bytes than were asked for");
    return S3_TRANSIENT;
}

static bool is_clock_error(const s3_attempt *attempt, const s3_reply *reply)
{
    return code_in(reply, " RequestTimeTooSkewed RequestExpired RequestInTheFuture ") ||
           (reply->status == 403 && signature_time_is_skewed(attempt->time, reply->server_time));
}

s3_outcome s3_classify(const s3_attempt *attempt, s3_reply *reply)
{
    const s3_call *call = attempt->call;
    if (call->verb == S3_GET && call->range->next == call->range->end)
        return S3_DONE;
    if (reply->failure != HTTP_ANSWERED)
        return http_is_transient(reply->failure, 0) ? S3_TRANSIENT : S3_REFUSED;
    if (reply->status / 100 == 2)
        return classify_success(call, reply);
    /* Only this code says so. Any other 404 may be a wrong bucket or endpoint, not a loss. */
    bool is_missing = code_in(reply, " NoSuchKey ");
    if (is_missing && call->verb != S3_PUT && call->verb != S3_LIST)
        return call->verb == S3_DELETE ? S3_DONE : S3_MISSING;
    if (call->verb == S3_PUT && call->whole && (is_missing || reply->status == 412))
        return S3_CHANGED;
    if (call->verb == S3_GET && reply->status == 416)
        return call->may_be_empty ? S3_DONE : S3_TOO_SHORT;
    if (is_full(reply))
        return S3_REFUSED;
    if (is_clock_error(attempt, reply))
        return S3_BAD_CLOCK;
    if (reply->status == 401 ||
        code_in(reply, " ExpiredToken InvalidToken InvalidTokenId TokenRefreshRequired "
                       "InvalidAccessKeyId SignatureDoesNotMatch "))
        return S3_BAD_CREDENTIALS;
    /* As for a bucket with Object Lock. AWS's code is only InvalidRequest. */
    if (call->verb == S3_PUT && !*attempt->checksum && reply->status == 400 &&
        strcasestr(reply->reason.message, "Content-MD5"))
        return S3_NEEDS_CHECKSUM;
    /* The last says that another write is under way, which may yet fail. */
    if (code_in(reply, " BadDigest InvalidDigest ConditionalRequestConflict "))
        return S3_TRANSIENT;
    if (http_is_transient(HTTP_ANSWERED, reply->status) ||
        server_reason_is_transient(&reply->reason))
        return S3_TRANSIENT;
    return S3_REFUSED;
}

static flashstore_status status_of(const s3_call *call, const s3_reply *reply)
{
    if (is_full(reply))
        return FLASHSTORE_NO_SPACE;
    bool writes = call->verb == S3_PUT || call->verb == S3_DELETE;
    return writes && code_in(reply, " AccessDenied ") ? FLASHSTORE_READ_ONLY : FLASHSTORE_IO;
}

/* Adds to this thread's message. */
#define SAY(format, ...)                                                                           \
    flashstore_fail(FLASHSTORE_IO, "%s" format, flashstore_error_message(), __VA_ARGS__)

static void say_reason(const s3_reply *reply)
{
    const server_reason *reason = &reply->reason;
    if (reply->failure == HTTP_ANSWERED)
        SAY(": the server %s", "answered");
    if (reply->failure == HTTP_ANSWERED && !reply->status_is_guessed)
        SAY(" %d", reply->status);
    if (*reason->code)
        SAY(" %s", reason->code);
    int length = (int)strlen(reason->message);
    if (length > 0)
        SAY(": %.*s", length - (reason->message[length - 1] == '.'), reason->message);
}

static void say_way_out(const s3_attempt *attempt, const s3_reply *reply, s3_outcome outcome,
                        const char *source)
{
    const s3_url *url = &attempt->settings->url;
    const char *region = reply->reason.region;
    bool misdirected =
        reply->status / 100 == 3 ||
        code_in(reply,
                " AuthorizationHeaderMalformed IllegalLocationConstraintException InvalidRegion ");
    if (misdirected && *region && strcmp(region, url->region) != 0)
        SAY(". The bucket is in the region %s, not %s: set AWS_REGION", region, url->region);
    else if (misdirected)
        SAY(". Check the endpoint, and that the region is %s", url->region);
    else if (outcome == S3_BAD_CLOCK)
        SAY(". Set this machine's %s", "clock");
    else if (code_in(reply, " NoSuchBucket "))
        SAY(". Create the bucket %s, or check its name and the endpoint", url->bucket);
    else if (attempt->call->whole && reply->status == 501)
        SAY(". A secret:// authority needs conditional writes: %s",
            "keep the keys in Vault or a folder");
    else if (code_in(reply, " InvalidObjectState "))
        SAY(". Restore it from the archive, and keep lifecycle rules away from s3://%s/%s",
            url->bucket, url->prefix);
    else if (url->libs3 && code_in(reply, " SignatureDoesNotMatch Unknown "))
        SAY(". Check the credentials from %s, or leave out client=libs3, whose signatures not "
            "every server takes",
            source);
    else if (outcome == S3_BAD_CREDENTIALS || (reply->status == 403 && !is_full(reply)))
        SAY(". Check the credentials from %s, and their rights", source);
    else if (reply->failure == HTTP_PERMANENT && strstr(reply->reason.message, "ertificate"))
        SAY(". Check the endpoint's name; a private CA's certificate goes in %s", "AWS_CA_BUNDLE");
    else if (reply->failure == HTTP_UNREACHABLE && strstr(reply->reason.message, "SSL"))
        SAY(". If the server does not speak TLS, start the endpoint with %s", "http://");
    else if (reply->failure != HTTP_ANSWERED || (reply->status < 500 && !*reply->reason.code))
        SAY(". Check the server, and the endpoint (%s)", "AWS_ENDPOINT_URL");
}

flashstore_status s3_fail(const s3_attempt *attempt, const s3_reply *reply, s3_outcome outcome,
                          const char *source, const retry *tries)
{
    static const char *const verbs[] = {[S3_PUT] = "write",
                                        [S3_GET] = "read",
                                        [S3_LIST] = "list",
                                        [S3_DELETE] = "delete",
                                        [S3_GET_WHOLE] = "read"};
    const s3_call *call = attempt->call;
    const s3_url *url = &attempt->settings->url;
    if (outcome == S3_MISSING)
        return FAIL(FLASHSTORE_NOT_FOUND, "there is no s3://%s/%s at %s", url->bucket, call->key,
                    url->endpoint.authority);
    if (outcome == S3_TOO_SHORT)
        return FAIL(FLASHSTORE_DAMAGED, "s3://%s/%s ends before byte %" PRIu64, url->bucket,
                    call->key, call->range->end);
    if (outcome == S3_TOO_LONG)
        return FAIL(FLASHSTORE_DAMAGED, "s3://%s/%s is too large", url->bucket, call->key);
    if (outcome == S3_CHANGED)
        return FAIL(FLASHSTORE_CONFLICT, "s3://%s/%s has changed", url->bucket, call->key);
    flashstore_fail(FLASHSTORE_IO, "cannot %s s3://%s/%s at %s://%s", verbs[call->verb],
                    url->bucket, call->key, http_url_scheme(&url->endpoint),
                    url->endpoint.authority);
    if (reply->will_expire)
        return SAY(": a lifecycle rule would delete it (%s), and with it every snapshot that needs "
                   "it. Keep that rule away from s3://%s/%s",
                   reply->reason.message, url->bucket, url->prefix);
    if (tries->failures > 1)
        SAY(" (%u tries in %" PRIu64 " s)", tries->failures,
            (clock_now_ms() - tries->since_ms) / 1000);
    say_reason(reply);
    say_way_out(attempt, reply, outcome, source);
    return status_of(call, reply);
}
