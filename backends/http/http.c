#include "backends/http/http.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <flashstore/system.h>

#include "backends/http/exchange.h"
#include "backends/http/text.h"
#include "support/secret.h"

/* Large enough to spare system calls, and small enough to stay in a core's cache. */
#define BUFFER_BYTES (256L << 10)

struct http_connection {
    CURLM *driver; /* it holds the socket between requests */
    CURL *handle;
};

flashstore_status http_load(void)
{
    return libcurl_load();
}

flashstore_status http_connection_create(http_connection **connection)
{
    TRY(libcurl_load());
    http_connection *created = calloc(1, sizeof *created);
    if (!created)
        return FAIL_NO_MEMORY();
    *created = (http_connection){libcurl.multi_init(), libcurl.easy_init()};
    if (!created->driver || !created->handle) {
        http_connection_close(created);
        return FAIL_NO_MEMORY();
    }
    *connection = created;
    return FLASHSTORE_OK;
}

void http_connection_close(http_connection *connection)
{
    libcurl.easy_cleanup(connection->handle);
    libcurl.multi_cleanup(connection->driver);
    free(connection);
}

static void set_transport(CURL *handle, const http_request *request)
{
    libcurl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    /* HTTP/2 would only add framing and flow control to a connection with one request on it. */
    libcurl.easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    libcurl.easy_setopt(handle, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    libcurl.easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
    libcurl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)request->limits.stall_timeout_ms);
    libcurl.easy_setopt(handle, CURLOPT_BUFFERSIZE, BUFFER_BYTES);
    libcurl.easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, BUFFER_BYTES);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* A try that is given up leaves a name's lookup to end by itself, and does not wait for it. */
    libcurl.easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
#endif
}

static void set_method(CURL *handle, const http_request *request)
{
    if (strcmp(request->method, "PUT") != 0 && strcmp(request->method, "POST") != 0)
        return;
    libcurl.easy_setopt(handle, CURLOPT_UPLOAD, 1L);
    libcurl.easy_setopt(handle, CURLOPT_INFILESIZE_LARGE,
                        (curl_off_t)http_body_bytes(&request->body));
}

/* libcurl copies these, which can fail. */
static CURLcode set_strings(CURL *handle, const http_request *request)
{
    const http_url *server = request->server;
    char *url;
    if (asprintf(&url, "%s://%s%s%s%s", http_url_scheme(server),
                 request->tls.server_name ? request->tls.server_name : server->host,
                 server->authority + strlen(server->host), *request->target ? "" : "/",
                 request->target) < 0)
        return CURLE_OUT_OF_MEMORY;
    CURLcode code = libcurl.easy_setopt(handle, CURLOPT_URL, url);
    free(url);
    if (code == CURLE_OK)
        code = libcurl.easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    if (code == CURLE_OK)
        code = libcurl.easy_setopt(handle, CURLOPT_USERAGENT, "flashstore/" FLASHSTORE_VERSION);
    if (code == CURLE_OK && (request->direct || http_host_is_loopback(request->server->host)))
        code = libcurl.easy_setopt(handle, CURLOPT_PROXY, "");
    if (code == CURLE_OK && libcurl.system_ca_file)
        code = libcurl.easy_setopt(handle, CURLOPT_CAINFO, libcurl.system_ca_file);
    if (code == CURLE_OK && libcurl.system_ca_file)
        code = libcurl.easy_setopt(handle, CURLOPT_PROXY_CAINFO, libcurl.system_ca_file);
    if (code == CURLE_OK && request->ca_file && *request->ca_file) {
        libcurl.easy_setopt(handle, CURLOPT_CAPATH, NULL);
        code = libcurl.easy_setopt(handle, CURLOPT_CAINFO, request->ca_file);
    }
    return code;
}

/* The caller frees `connect_to`, the rule that sends connections for the certificate's name to the
 * real host. */
static CURLcode set_tls(CURL *handle, const http_request *request, struct curl_slist **connect_to)
{
    const http_tls *tls = &request->tls;
    CURLcode code = libcurl.easy_setopt(handle, CURLOPT_SSLCERT, tls->client_certificate_file);
    if (code == CURLE_OK)
        code = libcurl.easy_setopt(handle, CURLOPT_SSLKEY, tls->client_key_file);
    /* Without a passphrase, OpenSSL would ask for an encrypted key's passphrase on the terminal. */
    if (code == CURLE_OK)
        code = libcurl.easy_setopt(handle, CURLOPT_KEYPASSWD, "");
    if (code == CURLE_OK && tls->authorities) {
        struct curl_blob pem = {(void *)tls->authorities, strlen(tls->authorities),
                                CURL_BLOB_NOCOPY};
        libcurl.easy_setopt(handle, CURLOPT_CAPATH, NULL);
        libcurl.easy_setopt(handle, CURLOPT_CAINFO, NULL);
        code = libcurl.easy_setopt(handle, CURLOPT_CAINFO_BLOB, &pem);
    }
    if (code != CURLE_OK || !tls->server_name)
        return code;
    char rule[sizeof request->server->host + sizeof ":::"];
    snprintf(rule, sizeof rule, "::%s:", request->server->host);
    *connect_to = libcurl.slist_append(NULL, rule);
    return *connect_to ? libcurl.easy_setopt(handle, CURLOPT_CONNECT_TO, *connect_to)
                       : CURLE_OUT_OF_MEMORY;
}

static CURLcode list_headers(const http_request *request, struct curl_slist **list)
{
    for (const char *const *header = request->headers; header && *header; header++) {
        struct curl_slist *longer = libcurl.slist_append(*list, *header);
        if (!longer)
            return CURLE_OUT_OF_MEMORY;
        *list = longer;
    }
    return CURLE_OK;
}

static void free_headers(struct curl_slist *list)
{
    for (struct curl_slist *header = list; header; header = header->next)
        secret_wipe(header->data, strlen(header->data));
    libcurl.slist_free_all(list);
}

static http_failure failure_of(CURLcode code)
{
    switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR: /* an overloaded server, or one that does not speak TLS */
        return HTTP_UNREACHABLE;
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_ABORTED_BY_CALLBACK:
        return HTTP_STALLED;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_UNKNOWN_OPTION: /* this and the next are from a libcurl that is old or built with few
                                  features */
    case CURLE_NOT_BUILT_IN:
    case CURLE_OUT_OF_MEMORY:
        return HTTP_PERMANENT;
    default:
        return HTTP_BROKEN;
    }
}

static void note_outcome(const exchange *ended, CURLcode code, const char *detail)
{
    http_response *response = ended->response;
    /* A server may refuse an upload and hang up on the rest of it. */
    if (code == CURLE_OK || ended->sink_is_full ||
        (code == CURLE_SEND_ERROR && response->status >= 300))
        return;
    response->failure = ended->too_large ? HTTP_PERMANENT : failure_of(code);
    if (ended->too_large)
        detail = "the answer is too large";
    else if (code == CURLE_ABORTED_BY_CALLBACK)
        detail = "the server stalled";
    else if (!*detail)
        detail = libcurl.easy_strerror(code);
    text_show(response->problem, sizeof response->problem, text_of(detail));
}

/* Replaces curl_easy_perform(), which would check for a stall only once a second. */
static CURLcode run_to_end(http_connection *connection, const exchange *current)
{
    const http_request *request = current->request;
    stall_watch watch = stall_watch_start(request->limits, http_body_bytes(&request->body));
    CURLM *driver = connection->driver;
    int running = 1, unread;
    CURLMcode code = libcurl.multi_add_handle(driver, connection->handle);
    while (code == CURLM_OK && (code = libcurl.multi_perform(driver, &running)) == CURLM_OK &&
           running && !stall_watch_expired(&watch, current->moved_bytes))
        code = libcurl.multi_poll(driver, NULL, 0, CANCEL_POLL_MS, NULL);
    const CURLMsg *end = libcurl.multi_info_read(driver, &unread);
    CURLcode outcome = code == CURLM_OK ? CURLE_ABORTED_BY_CALLBACK : CURLE_OUT_OF_MEMORY;
    if (end)
        outcome = end->data.result;
    libcurl.multi_remove_handle(driver, connection->handle);
    return outcome;
}

void http_perform(http_connection *connection, const http_request *request, http_response *response)
{
    *response = (http_response){0};
    CURL *handle = connection->handle;
    char detail[CURL_ERROR_SIZE] = "";
    struct curl_slist *headers = NULL, *connect_to = NULL;
    exchange current;
    exchange_begin(&current, handle, request, response);
    set_transport(handle, request);
    set_method(handle, request);
    CURLcode code = set_strings(handle, request);
    if (code == CURLE_OK)
        code = set_tls(handle, request, &connect_to);
    if (code == CURLE_OK)
        code = list_headers(request, &headers);
    libcurl.easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    libcurl.easy_setopt(handle, CURLOPT_ERRORBUFFER, detail);
    if (code == CURLE_OK)
        code = run_to_end(connection, &current);
    note_outcome(&current, code, detail);
    /* This keeps the connection, and drops the pointers to this frame. */
    libcurl.easy_reset(handle);
    free_headers(headers);
    libcurl.slist_free_all(connect_to);
}

void http_response_free(http_response *response)
{
    if (response->body)
        secret_wipe(response->body, response->body_bytes);
    free(response->body);
    response->body = NULL;
}

flashstore_status http_fetch(const http_request *request, retry tries,
                             http_answer_test *is_transient, http_response *response)
{
    *response = (http_response){0};
    http_request next = *request;
    tries.cancelled = request->limits.cancelled;
    do {
        http_response_free(response);
        http_connection *connection;
        TRY(http_connection_create(&connection));
        next.limits.stall_timeout_ms = retry_stall_timeout_ms(&tries);
        http_perform(connection, &next, response);
        http_connection_close(connection);
    } while ((http_is_transient(response->failure, response->status) ||
              (is_transient && is_transient(response))) &&
             retry_after(&tries, response->failure, false));
    if (response->failure != HTTP_ANSWERED)
        return FAIL(FLASHSTORE_IO, "%s://%s: %s", http_url_scheme(request->server),
                    request->server->authority, response->problem);
    return FLASHSTORE_OK;
}
