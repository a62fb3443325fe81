#include "backends/http/exchange.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "backends/http/text.h"
#include "support/array.h"

enum {
    MAX_KEPT_BYTES = 16 << 20
};

static size_t give_body(char *buffer, size_t size, size_t count, void *context)
{
    exchange *self = context;
    self->response->sendings += self->body.position == 0;
    return http_body_read(&self->body, buffer, size * count);
}

/* libcurl sends a request again if it finds that the server has closed a kept connection. */
static int rewind_body(void *context, curl_off_t offset, int origin)
{
    exchange *self = context;
    if (offset != 0 || origin != SEEK_SET)
        return CURL_SEEKFUNC_CANTSEEK;
    self->body = self->request->body;
    return CURL_SEEKFUNC_OK;
}

static uint64_t leading_number(const char *digits)
{
    return digits && *digits >= '0' && *digits <= '9' ? strtoull(digits, NULL, 10) : HTTP_UNKNOWN;
}

/* "bytes FIRST-LAST/WHOLE", where the whole may be "*". */
static void take_range(http_response *response, const char *value)
{
    const char *slash = strchr(value, '/');
    response->first_byte = leading_number(value + strcspn(value, "0123456789*"));
    response->whole_bytes = leading_number(slash ? slash + 1 : NULL);
}

/* A proxy's answer, or "100 Continue", may have come before. */
static void take_status(exchange *self)
{
    long status = 0;
    libcurl.easy_getinfo(self->handle, CURLINFO_RESPONSE_CODE, &status);
    self->response->status = (int)status;
    self->response->first_byte = status == 206 ? HTTP_UNKNOWN : 0;
    self->response->whole_bytes = HTTP_UNKNOWN;
}

static size_t take_header(char *data, size_t size, size_t count, void *context)
{
    exchange *self = context;
    http_response *response = self->response;
    char line[256], *value = line;
    text_show(line, sizeof line, text_trimmed(data, size * count));
    const char *name = strsep(&value, ":");
    const char *noted = response->status / 100 == 2 ? self->request->noted_header_of_success
                                                    : self->request->noted_header;
    if (strncmp(name, "HTTP/", strlen("HTTP/")) == 0)
        take_status(self);
    else if (!value)
        return size * count;
    else if (strcasecmp(name, "Date") == 0)
        response->date = libcurl.getdate(value, NULL);
    else if (strcasecmp(name, "Content-Range") == 0 && response->status == 206)
        take_range(response, value);
    else if (strcasecmp(name, "Content-Length") == 0 && response->status != 206)
        response->whole_bytes = leading_number(text_of(value).start);
    else if (strcasecmp(name, "ETag") == 0)
        text_show(response->etag, sizeof response->etag, text_of(value));
    else if (noted && strcasecmp(name, noted) == 0)
        text_show(response->noted, sizeof response->noted, text_of(value));
    if (response->date < 0)
        response->date = 0;
    return size * count;
}

static bool keep_body(exchange *self, const char *data, size_t size)
{
    http_response *response = self->response;
    size_t total = response->body_bytes + size;
    if (total > MAX_KEPT_BYTES ||
        ARRAY_RESERVE(response->body, self->body_capacity, total + 1) != FLASHSTORE_OK)
        return false;
    memcpy(response->body + response->body_bytes, data, size);
    response->body[total] = '\0';
    response->body_bytes = total;
    return true;
}

static size_t take_body(char *data, size_t size, size_t count, void *context)
{
    exchange *self = context;
    const http_request *request = self->request;
    if (request->sink && self->response->status / 100 == 2)
        self->sink_is_full = !request->sink(request->context, self->response, data, size * count);
    else
        self->too_large = !keep_body(self, data, size * count);
    return self->sink_is_full || self->too_large ? 0 : size * count;
}

static int note_progress(void *context, curl_off_t to_receive, curl_off_t received,
                         curl_off_t to_send, curl_off_t sent)
{
    (void)to_receive;
    (void)to_send;
    ((exchange *)context)->moved_bytes = (uint64_t)(received + sent);
    return 0;
}

static int close_on_exec(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)context;
    (void)purpose;
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
}

void exchange_begin(exchange *self, CURL *handle, const http_request *request,
                    http_response *response)
{
    *self = (exchange){
        .request = request, .response = response, .handle = handle, .body = request->body};
    libcurl.easy_setopt(handle, CURLOPT_READFUNCTION, give_body);
    libcurl.easy_setopt(handle, CURLOPT_SEEKFUNCTION, rewind_body);
    libcurl.easy_setopt(handle, CURLOPT_HEADERFUNCTION, take_header);
    libcurl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
    libcurl.easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, note_progress);
    libcurl.easy_setopt(handle, CURLOPT_SOCKOPTFUNCTION, close_on_exec);
    libcurl.easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    static const CURLoption contexts[] = {CURLOPT_READDATA, CURLOPT_SEEKDATA, CURLOPT_HEADERDATA,
                                          CURLOPT_WRITEDATA, CURLOPT_XFERINFODATA};
    for (size_t i = 0; i < COUNT_OF(contexts); i++)
        libcurl.easy_setopt(handle, contexts[i], self);
}
