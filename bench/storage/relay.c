#include "storage/relay.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fatal.h"

/* A client sends its request line at once, after the last reply, so no read splits this. */
#define END_OF_REQUEST_LINE " HTTP/1.1\r\n"

enum {
    MAX_CONNECTIONS = 1024,
    BUFFER_BYTES = 1 << 16
};

/* One direction of a connection. */
typedef struct flow {
    pthread_t thread;
    int from, to;
    atomic_uint_fast64_t *requests; /* NULL for replies */
} flow;

struct relay {
    int listener;
    uint16_t port, server_port;
    pthread_t acceptor;
    atomic_uint_fast64_t requests;
    size_t flow_count;
    flow flows[2 * MAX_CONNECTIONS];
};

static struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static void *pass_on(void *context)
{
    const flow *self = context;
    char buffer[BUFFER_BYTES];
    for (ssize_t size; (size = read(self->from, buffer, sizeof buffer)) > 0;) {
        if (self->requests &&
            memmem(buffer, (size_t)size, END_OF_REQUEST_LINE, strlen(END_OF_REQUEST_LINE)))
            ++*self->requests;
        if (send(self->to, buffer, (size_t)size, MSG_NOSIGNAL) != size)
            break;
    }
    shutdown(self->to, SHUT_RDWR);
    return NULL;
}

static void start_flow(relay *self, flow plan)
{
    if (self->flow_count == sizeof self->flows / sizeof *self->flows)
        fatal("the client opened over %d connections", MAX_CONNECTIONS);
    flow *added = &self->flows[self->flow_count++];
    *added = plan;
    setsockopt(plan.to, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if ((errno = pthread_create(&added->thread, NULL, pass_on, added)))
        fatal("cannot start a thread: %m");
}

static void *accept_all(void *context)
{
    relay *self = context;
    struct sockaddr_in address = loopback(self->server_port);
    for (int client; (client = accept4(self->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (server < 0 || connect(server, (struct sockaddr *)&address, sizeof address) != 0)
            fatal("cannot reach the S3 server: %m");
        start_flow(self, (flow){.from = client, .to = server, .requests = &self->requests});
        start_flow(self, (flow){.from = server, .to = client});
    }
    return NULL;
}

relay *relay_start(uint16_t server_port)
{
    relay *self = must_allocate(1, sizeof *self);
    struct sockaddr_in address = loopback(0);
    self->server_port = server_port;
    self->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (self->listener < 0 || bind(self->listener, (struct sockaddr *)&address, sizeof address) ||
        listen(self->listener, SOMAXCONN) ||
        getsockname(self->listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) ||
        (errno = pthread_create(&self->acceptor, NULL, accept_all, self)))
        fatal("cannot listen on loopback: %m");
    self->port = ntohs(address.sin_port);
    return self;
}

uint16_t relay_port(const relay *self)
{
    return self->port;
}

uint64_t relay_take_count(relay *self)
{
    return atomic_exchange(&self->requests, 0);
}

void relay_stop(relay *self)
{
    shutdown(self->listener, SHUT_RDWR);
    pthread_join(self->acceptor, NULL);
    close(self->listener);
    for (size_t i = 0; i < self->flow_count; i++)
        pthread_join(self->flows[i].thread, NULL);
    for (size_t i = 0; i < self->flow_count; i++)
        close(self->flows[i].from);
    free(self);
}
