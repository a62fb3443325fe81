/* One HTTP request at a time, on a connection that is kept for the next. Certificates are always
 * verified, and redirects never followed.
 *
 * Use a connection, and close it, only on threads from thread_start(): TLS libraries can raise
 * SIGPIPE. */
#ifndef BACKENDS_HTTP_HTTP_H
#define BACKENDS_HTTP_HTTP_H

#include "backends/http/body.h"
#include "backends/http/retry.h"
#include "backends/http/url.h"

#define HTTP_UNKNOWN UINT64_MAX

typedef struct http_connection http_connection;

typedef struct http_response {
    http_failure failure;
    char problem[256]; /* unless it was answered */
    int status;
    int64_t date; /* the server's, in seconds since 1970; or 0 */
    uint64_t
        first_byte; /* where the body starts in the whole; HTTP_UNKNOWN if a part does not say */
    uint64_t whole_bytes; /* or HTTP_UNKNOWN */
    char noted[256];      /* the value of the request's noted header */
    char etag[256];       /* empty if there is none */
    char *body;           /* what no sink took, and a zero byte; NULL if there was none */
    size_t body_bytes;
    /* How often the request's body began to leave. libcurl sends it again, unasked, if a kept
     * connection ends without an answer. */
    uint32_t sendings;
} http_response;

/* Each may be NULL. */
typedef struct http_tls {
    const char *authorities; /* in PEM, in place of the system's */
    const char *server_name; /* that the certificate must have, in place of the host's */
    const char *client_certificate_file;
    const char *client_key_file;
} http_tls;

typedef struct http_request {
    const char *method;
    const http_url *server;     /* its path is not used */
    const char *target;         /* the path and query, escaped */
    const char *const *headers; /* "Name: value", up to a NULL; may be NULL */
    http_body body;             /* for PUT and POST */
    const char *ca_file;        /* replaces the system's authorities, unless NULL or empty */
    http_tls tls;
    bool direct; /* ignore $https_proxy and the like, as loopback always does */
    try_limits limits;
    const char *noted_header;            /* optional: of an answer that is no success */
    const char *noted_header_of_success; /* optional */
    /* Optional: takes the body of a success as it comes. Returns false if it wants no more. */
    bool (*sink)(void *context, const http_response *response, const void *data, size_t size);
    void *context;
} http_request;

/* Loads libcurl, on any thread, to learn early whether it is there. */
MUST_CHECK flashstore_status http_load(void);

/* Sends nothing yet. */
MUST_CHECK flashstore_status http_connection_create(http_connection **connection);
void http_connection_close(http_connection *connection);

/* Fills all of `response`. Without a sink, a body of over 16 MiB is HTTP_PERMANENT. */
void http_perform(http_connection *connection, const http_request *request,
                  http_response *response);

/* Wipes the body too, since it may hold a secret. */
void http_response_free(http_response *response);

typedef bool http_answer_test(const http_response *response);

/* Makes a request, and retries it as `tries` allows, each time on a new connection. It retries
 * transient failures, and the answers that `is_transient` picks unless that is NULL. It succeeds if
 * the last try was answered, whatever the status. Free `response` after a failure too. */
MUST_CHECK flashstore_status http_fetch(const http_request *request, retry tries,
                                        http_answer_test *is_transient, http_response *response);

#endif
