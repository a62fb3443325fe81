/* The steps into a pause, and out of it. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "process/gpu/internal.h"

/* As CUDA 13 has them. */
typedef union checkpoint_options {
    uint64_t reserved[8];
    unsigned lock_timeout_ms;
    struct {
        uint8_t (*pairs)[2][UUID_BYTES];
        unsigned pair_count;
    };
} checkpoint_options;

flashstore_status gpu_stop(gpu_state *state, bool suspends)
{
    for (client *each = state->clients; each; each = each->next) {
        if (each->agent)
            TRY(link_ask(each, &(agent_message){.kind = AGENT_STOP, .suspends = suspends}));
        each->is_stopped = each->agent;
    }
    return FLASHSTORE_OK;
}

flashstore_status gpu_detach(gpu_state *state)
{
    for (client *each = state->clients; each; each = each->next) {
        each->is_detached = each->blocks;
        if (each->is_detached)
            TRY(link_ask(each, &(agent_message){.kind = AGENT_DETACH}));
    }
    return FLASHSTORE_OK;
}

static flashstore_status advance(client *self, CUresult result, const char *verb,
                                 context_state reached)
{
    char action[128];
    snprintf(action, sizeof action, "%s the GPU state of %s", verb, self->process.title);
    TRY(machine_check(result, action));
    self->context = reached;
    return FLASHSTORE_OK;
}

flashstore_status gpu_save_contexts(gpu_state *state)
{
    for (client *each = state->clients; each; each = each->next) {
        checkpoint_options options = {{0}};
        options.lock_timeout_ms = STOP_SECONDS * 1000;
        TRY(advance(each, machine.lock(each->process.pid, &options), "lock", CONTEXT_LOCKED));
    }
    uint64_t before[MAX_GPUS];
    int gpu_count = machine.gpu_count;
    for (CUdevice gpu = 0; gpu < gpu_count; gpu++)
        before[gpu] = machine_free_bytes(gpu);
    for (client *each = state->clients; each; each = each->next)
        TRY(advance(each, machine.checkpoint(each->process.pid, &(checkpoint_options){{0}}), "save",
                    CONTEXT_SAVED));
    for (CUdevice gpu = 0; gpu < gpu_count; gpu++) {
        uint64_t after = machine_free_bytes(gpu);
        state->context_bytes[gpu] = after > before[gpu] ? after - before[gpu] : 0;
    }
    return FLASHSTORE_OK;
}

static flashstore_status restore_context(const gpu_state *state, client *self)
{
    uint8_t pairs[MAX_GPUS][2][UUID_BYTES];
    checkpoint_options options = {{0}};
    for (CUdevice gpu = 0; state->has_moved && gpu < machine.gpu_count; gpu++) {
        memcpy(pairs[gpu][0], state->former_gpus[gpu], UUID_BYTES);
        memcpy(pairs[gpu][1], machine.gpus[gpu], UUID_BYTES);
        options.pairs = pairs;
        options.pair_count++;
    }
    pid_t pid = self->process.pid;
    client_raise_limit(self);
    if (self->context == CONTEXT_SAVED)
        TRY(advance(self, machine.restore(pid, &options), "restore", CONTEXT_LOCKED));
    if (self->context == CONTEXT_LOCKED)
        TRY(advance(self, machine.unlock(pid, &(checkpoint_options){{0}}), "unlock",
                    CONTEXT_RUNNING));
    return FLASHSTORE_OK;
}

static flashstore_status attach(const gpu_state *state, client *self)
{
    if (!self->is_detached)
        return FLASHSTORE_OK;
    int link;
    TRY(link_open(self, &(agent_message){.kind = AGENT_ATTACH, .token = state->recall_token},
                  &link));
    for (const block *each = self->blocks; each; each = each->next)
        message_send(link, &(agent_message){.kind = AGENT_BLOCK, .id = each->id}, each->descriptor);
    message_send(link, &(agent_message){.kind = AGENT_DONE}, -1);
    flashstore_status status = link_receive(self, link, &(agent_message){0}, NULL);
    close(link);
    self->is_detached &= status != FLASHSTORE_OK;
    return status;
}

static flashstore_status go(const gpu_state *state, client *self)
{
    (void)state;
    if (self->is_stopped)
        TRY(link_ask(self, &(agent_message){.kind = AGENT_GO}));
    self->is_stopped = false;
    client_restore_limit(self);
    return FLASHSTORE_OK;
}

static flashstore_status for_the_living(gpu_state *state,
                                        flashstore_status (*step)(const gpu_state *, client *))
{
    for (client *each = state->clients; each; each = each->next) {
        flashstore_status status = step(state, each);
        if (status != FLASHSTORE_OK && client_is_alive(each))
            return status;
    }
    return FLASHSTORE_OK;
}

flashstore_status gpu_restore_contexts(gpu_state *state)
{
    TRY(for_the_living(state, restore_context));
    state->has_moved = false;
    memset(state->context_bytes, 0, sizeof state->context_bytes);
    return FLASHSTORE_OK;
}

flashstore_status gpu_attach(gpu_state *state)
{
    return for_the_living(state, attach);
}

flashstore_status gpu_go(gpu_state *state)
{
    return for_the_living(state, go);
}
