/* A request's body, read from where its pieces lie. */
#ifndef BACKENDS_HTTP_BODY_H
#define BACKENDS_HTTP_BODY_H

#include <flashstore/sys/storage.h>

/* The pieces follow one another from offset 0. Zeroed, it is empty. */
typedef struct http_body {
    const flashstore_piece *pieces;
    size_t count;
    size_t next;
    uint64_t position;
} http_body;

uint64_t http_body_bytes(const http_body *body);

/* Returns how many bytes it gave: fewer than `room` only at the end. */
size_t http_body_read(http_body *body, void *buffer, size_t room);

#endif
