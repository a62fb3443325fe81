/* What the backend needs of an S3 library: to make one call, once. */
#ifndef BACKENDS_STORAGE_S3_CLIENT_H
#define BACKENDS_STORAGE_S3_CLIENT_H

#include "backends/http/http.h"
#include "backends/storage/conditional.h"
#include "backends/storage/s3/checksum.h"
#include "backends/storage/s3/credentials/source.h"
#include "backends/storage/s3/page.h"
#include "backends/storage/s3/range.h"
#include "backends/storage/s3/xml.h"

typedef enum s3_verb {
    S3_PUT,
    S3_GET,
    S3_LIST,
    S3_DELETE,
    S3_GET_WHOLE
} s3_verb;

/* An object with its ETag. A get fills it in, and a put takes the tag as its condition. */
typedef struct s3_whole {
    conditional_object object;
    size_t room;      /* of a get */
    bool is_in_doubt; /* a try of the put may have been carried out, whatever the call returns */
} s3_whole;

typedef struct s3_call {
    s3_verb verb;
    char key[S3_MAX_KEY_BYTES + 1]; /* of a list, the prefix */
    http_body body;                 /* of a put */
    bool must_last;                 /* a put that fails if the server says that it will expire */
    s3_range *range;                /* of a get */
    bool may_be_empty;              /* a get that asks only whether the object is there */
    s3_page *page;                  /* of a list; it comes cleared */
    s3_whole *whole;       /* of S3_GET_WHOLE, and of a put with a condition; not for libs3 */
    const bool *cancelled; /* may be NULL */
} s3_call;

typedef struct s3_attempt {
    const s3_settings *settings;
    const s3_call *call;
    s3_credentials credentials;
    char checksum[S3_CHECKSUM_BYTES]; /* of a put; may be empty */
    int64_t time;                     /* the server's, as far as it is known */
    try_limits limits;
} s3_attempt;

typedef struct s3_reply {
    http_failure failure; /* its description is the reason's message */
    int status;
    bool status_is_guessed; /* from the code, by a client that hides the real one */
    server_reason reason;
    int64_t server_time;   /* or 0 */
    uint64_t object_bytes; /* or HTTP_UNKNOWN */
    bool will_expire;      /* the reason's message says when, and by which rule */
} s3_reply;

/* But for `prepare`, its functions are called on threads from thread_start(). */
typedef struct s3_client {
    const char *description;
    /* Loads the library, and refuses settings that it cannot honour. */
    flashstore_status (*prepare)(const s3_settings *settings);
    /* `*connection` is NULL for a new one, or what an earlier call left there. It fails only if no
     * request could be made; what became of one is in `reply`, which comes blank. */
    flashstore_status (*perform)(void **connection, const s3_attempt *attempt, s3_reply *reply);
    void (*disconnect)(void *connection);
} s3_client;

extern const s3_client s3_curl_client, s3_libs3_client;

/* For a client that finds the exchange to have failed. */
static inline void s3_reply_fail(s3_reply *reply, http_failure failure, const char *problem)
{
    reply->failure = failure;
    text_show(reply->reason.message, sizeof reply->reason.message, text_of(problem));
}

#endif
