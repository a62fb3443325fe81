/* How the supervisor talks to the agent, a thread of the preloaded library in each process that
 * uses CUDA.
 *
 * CRIU cannot save a connection that leaves the program, so the agent keeps none. For each request
 * the supervisor listens on a new socket, and sends AGENT_SIGNAL to the agent's thread with the
 * socket's token as its value. The agent connects, answers with AGENT_DONE last, and hangs up.
 *
 * A snapshot holds a running agent, so a change here needs a new SNAPSHOT_FORMAT. */
#ifndef PROCESS_PROTOCOL_H
#define PROCESS_PROTOCOL_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#define AGENT_THREAD_NAME "flashstore-run"

enum {
    AGENT_SIGNAL = SIGSTKFLT, /* which Linux never sends */
    STOP_SECONDS = 10,        /* that a program has to finish its GPU work and stream captures */
    UUID_BYTES = 16
};

typedef enum message_kind {
    /* Asks for an AGENT_BLOCK for each block, in order of id. Those above `id` are lent: they come
     * with a descriptor. When the program frees a lent block, the agent sends a datagram to the
     * socket `token`. The AGENT_DONE has in `size` the bytes of all lent blocks ever freed, and in
     * `text` anything that cannot be saved. */
    AGENT_LIST,
    /* The supervisor has let go of the blocks that an AGENT_LIST counted in `size`. */
    AGENT_RETURNED,
    /* Holds the program's CUDA calls back, and waits for its work on the GPUs. */
    AGENT_STOP,
    /* Unmaps and releases the blocks. Their addresses stay reserved. */
    AGENT_DETACH,
    /* Is followed by an AGENT_BLOCK with a descriptor for each block, and an AGENT_DONE. It has
     * `token` too, since a resumed program has a new supervisor. */
    AGENT_ATTACH,
    /* Lets the program's CUDA calls through again. */
    AGENT_GO,
    AGENT_BLOCK,
    AGENT_DONE
} message_kind;

/* A block is one physical allocation on a GPU. */
typedef struct agent_message {
    message_kind kind;
    bool has_failed; /* `text` says why */
    bool is_lent;    /* with this message */
    bool is_for_rdma;
    bool suspends; /* an AGENT_STOP is for a suspend, and not for a checkpoint */
    uint64_t id;   /* from 1 */
    uint64_t size;
    uint64_t token;
    uint8_t gpu[UUID_BYTES];
    char text[160];
} agent_message;

/* The socket of that token, in the abstract namespace. Returns the length of the address. */
socklen_t token_address(uint64_t token, struct sockaddr_un *address);

/* `descriptor` may be -1. */
bool message_send(int link, const agent_message *message, int descriptor);

/* `*descriptor` is -1 if none came. With NULL, none is taken. */
bool message_receive(int link, agent_message *message, int *descriptor);

#endif
