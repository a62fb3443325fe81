/* Passes connections on to an HTTP server on loopback, and counts the requests in them. */
#ifndef BENCH_STORAGE_RELAY_H
#define BENCH_STORAGE_RELAY_H

#include <stdint.h>

typedef struct relay relay;

relay *relay_start(uint16_t server_port);

/* Its own, on 127.0.0.1. */
uint16_t relay_port(const relay *self);

/* The requests since the last call. */
uint64_t relay_take_count(relay *self);

/* Waits for the clients to close their connections. */
void relay_stop(relay *self);

#endif
