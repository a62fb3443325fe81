/* What the files of this folder share. */
#ifndef PROCESS_GPU_INTERNAL_H
#define PROCESS_GPU_INTERNAL_H

#include <sys/resource.h>

#include "process/cuda_driver.h"
#include "process/gpu/gpu.h"
#include "process/protocol.h"

typedef struct block {
    struct block *next; /* in order of id */
    uint64_t id;
    size_t size;
    CUdevice gpu;
    bool is_for_rdma;
    char name[48];       /* of its region */
    CUdeviceptr address; /* is reserved for as long as the block lasts */
    int descriptor;      /* -1 while it has no memory */
} block;

typedef enum context_state {
    CONTEXT_RUNNING,
    CONTEXT_LOCKED,
    CONTEXT_SAVED
} context_state;

typedef struct client {
    struct client *next;
    tree_process process;
    pid_t agent; /* the thread; 0 if the library is not preloaded there */
    block *blocks;
    uint64_t returned_bytes;
    bool is_stopped;
    bool is_detached;
    context_state context;
    struct rlimit descriptor_limit; /* its own, while it is changed; otherwise zero */
    rlim_t needed_descriptors;      /* for a wake */
} client;

struct gpu_state {
    flashstore_lineage *lineage;
    client *clients;
    int recalls;
    uint64_t recall_token;
    bool owes_blocks;                 /* a recall is not yet answered */
    uint64_t context_bytes[MAX_GPUS]; /* that saving the contexts has freed */
    /* After a resume, the GPUs that the snapshot was made on. */
    uint8_t former_gpus[MAX_GPUS][UUID_BYTES];
    bool has_moved; /* and the contexts are not yet restored */
};

/* machine.c: the driver and the GPUs. All but the first need the first. */

typedef struct gpu_machine {
    int gpu_count;
    uint8_t gpus[MAX_GPUS][UUID_BYTES];
    char names[MAX_GPUS][96];
    char driver_version[64];
    /* cuCheckpointProcess...(), which older headers lack. Each takes 64 bytes of options. */
    CUresult (*lock)(int pid, void *options), (*checkpoint)(int pid, void *options),
        (*restore)(int pid, void *options), (*unlock)(int pid, void *options);
} gpu_machine;

extern gpu_machine machine;

MUST_CHECK flashstore_status machine_start(void);

/* Makes the GPU's primary context this thread's. */
MUST_CHECK flashstore_status machine_enter(CUdevice gpu);

/* 0 unless the GPU was ever entered. */
uint64_t machine_free_bytes(CUdevice gpu);

/* Unless `result` is success, fails with "cannot <action>: <the driver's reason>". */
MUST_CHECK flashstore_status machine_check(CUresult result, const char *action);

/* agent_link.c */

/* Binds a new socket of that type to a random token. */
MUST_CHECK flashstore_status link_bind(int type, uint64_t *token, int *bound);

bool client_is_alive(const client *self);

/* Sends the request on a new connection, which the caller closes. */
MUST_CHECK flashstore_status link_open(const client *self, const agent_message *request, int *link);

/* Fails if the agent has. After an AGENT_DONE the agent has hung up. */
MUST_CHECK flashstore_status link_receive(const client *self, int link, agent_message *message,
                                          int *descriptor);

/* For a request that has only an AGENT_DONE as its answer. */
MUST_CHECK flashstore_status link_ask(const client *self, const agent_message *request);

/* descriptor_room.c */

/* Lets the client have as many descriptors as it can, until client_restore_limit(). */
void client_raise_limit(client *self);
void client_restore_limit(client *self);

/* blocks.c */

/* Adds a block without memory, as `wanted` describes it, at `*end`. */
MUST_CHECK flashstore_status block_add(gpu_state *state, const client *owner, const block *wanted,
                                       block **end);

/* Takes the descriptor, also on a failure. */
MUST_CHECK flashstore_status block_import(block *self, int descriptor);

/* With NULL for the lineage, it leaves the region. */
void block_remove(flashstore_lineage *lineage, block **link);

#endif
