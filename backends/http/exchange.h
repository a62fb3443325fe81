/* What libcurl calls while it makes one request. */
#ifndef BACKENDS_HTTP_EXCHANGE_H
#define BACKENDS_HTTP_EXCHANGE_H

#include "backends/http/http.h"
#include "backends/http/libcurl.h"

typedef struct exchange {
    const http_request *request;
    http_response *response;
    CURL *handle;
    http_body body;
    uint64_t moved_bytes; /* both ways */
    size_t body_capacity;
    bool sink_is_full;
    bool too_large;
} exchange;

/* Sets the handle's callbacks. `self` must stay in place until the request has ended. */
void exchange_begin(exchange *self, CURL *handle, const http_request *request,
                    http_response *response);

#endif
