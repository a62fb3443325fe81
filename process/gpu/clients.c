/* Which clients there are, and which blocks they have. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "process/gpu/internal.h"

enum {
    RECALLS_AT_ONCE = 512 /* any user can send more without end */
};

flashstore_status gpu_open(flashstore_lineage *lineage, gpu_state **state)
{
    if (!(*state = calloc(1, sizeof **state)))
        return FAIL_NO_MEMORY();
    (*state)->lineage = lineage;
    (*state)->recalls = -1;
    return link_bind(SOCK_DGRAM, &(*state)->recall_token, &(*state)->recalls);
}

static void remove_client(flashstore_lineage *lineage, client **link)
{
    client *self = *link;
    *link = self->next;
    while (self->blocks)
        block_remove(lineage, &self->blocks);
    free(self);
}

void gpu_close(gpu_state *state)
{
    if (!state)
        return;
    while (state->clients)
        remove_client(NULL, &state->clients);
    if (state->recalls >= 0)
        close(state->recalls);
    free(state);
}

int gpu_recall_descriptor(const gpu_state *state)
{
    return state->recalls;
}

bool gpu_has_clients(const gpu_state *state)
{
    return state->clients;
}

/* A client without an agent has no blocks, so it is simply found afresh. */
static void remove_former_clients(gpu_state *state)
{
    for (client **link = &state->clients; *link;) {
        const client *each = *link;
        if (client_is_alive(each) && (each->agent || each->context != CONTEXT_RUNNING))
            link = &(*link)->next;
        else
            remove_client(state->lineage, link);
    }
}

flashstore_status gpu_find_clients(gpu_state *state, const process_tree *tree)
{
    remove_former_clients(state);
    for (size_t i = 0; i < tree->count; i++) {
        const tree_process *process = &tree->items[i];
        client **link = &state->clients;
        while (*link && (*link)->process.pid != process->pid)
            link = &(*link)->next;
        if (*link)
            continue;
        pid_t agent = tree_find_thread(process->pid, AGENT_THREAD_NAME);
        if (!agent && !tree_has_descriptor(process->pid, DRIVER_DEVICES))
            continue;
        TRY(machine_start());
        if (!(*link = malloc(sizeof **link)))
            return FAIL_NO_MEMORY();
        **link = (client){.process = *process, .agent = agent};
    }
    return FLASHSTORE_OK;
}

flashstore_status gpu_confirm_clients(const gpu_state *state, const process_tree *tree)
{
    for (const client *each = state->clients; each; each = each->next) {
        size_t i = 0;
        while (i < tree->count && tree->items[i].pid != each->process.pid)
            i++;
        if (i == tree->count || !client_is_alive(each))
            return FAIL(FLASHSTORE_CONFLICT, "%s ended during the pause", each->process.title);
    }
    return FLASHSTORE_OK;
}

/* After a move, the client's driver may go on showing it the GPU that it began on. */
static flashstore_status find_gpu(const gpu_state *state, const client *owner, const uint8_t *uuid,
                                  CUdevice *gpu)
{
    for (*gpu = 0; *gpu < machine.gpu_count; ++*gpu)
        if (memcmp(machine.gpus[*gpu], uuid, UUID_BYTES) == 0)
            return FLASHSTORE_OK;
    for (*gpu = 0; *gpu < machine.gpu_count; ++*gpu)
        if (memcmp(state->former_gpus[*gpu], uuid, UUID_BYTES) == 0)
            return FLASHSTORE_OK;
    return FAIL(FLASHSTORE_GPU,
                "%s uses a GPU that flashstore cannot see: give both the same CUDA_VISIBLE_DEVICES",
                owner->process.title);
}

/* Takes the descriptor. */
static flashstore_status take_loan(gpu_state *state, const client *owner,
                                   const agent_message *message, int descriptor, block **end)
{
    block wanted = {.id = message->id, .size = message->size, .is_for_rdma = message->is_for_rdma};
    flashstore_status status = find_gpu(state, owner, message->gpu, &wanted.gpu);
    if (status == FLASHSTORE_OK)
        status = block_add(state, owner, &wanted, end);
    if (status != FLASHSTORE_OK)
        close(descriptor);
    else if ((status = block_import(*end, descriptor)) != FLASHSTORE_OK)
        block_remove(state->lineage, end);
    return status;
}

/* Walks our blocks and the agent's side by side. Leaves the AGENT_DONE in `message`. */
static flashstore_status follow_list(gpu_state *state, client *self, int link,
                                     agent_message *message)
{
    for (block **next = &self->blocks;;) {
        int descriptor;
        TRY(link_receive(self, link, message, &descriptor));
        while (*next && (message->kind == AGENT_DONE || (*next)->id < message->id))
            block_remove(state->lineage, next);
        if (message->kind == AGENT_DONE)
            return FLASHSTORE_OK;
        if (descriptor >= 0)
            TRY(take_loan(state, self, message, descriptor, next));
        else if (message->is_lent)
            return FAIL(FLASHSTORE_IO, "the program has too many GPU allocations: raise ulimit -n");
        if (*next && (*next)->id == message->id)
            next = &(*next)->next;
    }
}

static flashstore_status update_blocks(gpu_state *state, client *self, bool borrows)
{
    agent_message message = {
        .kind = AGENT_LIST, .id = borrows ? 0 : UINT64_MAX, .token = state->recall_token};
    for (const block *each = self->blocks; each && borrows; each = each->next)
        message.id = each->id;
    int link;
    TRY(link_open(self, &message, &link));
    flashstore_status status = follow_list(state, self, link, &message);
    close(link);
    TRY(status);
    if (message.size != self->returned_bytes)
        TRY(link_ask(self, &(agent_message){.kind = AGENT_RETURNED, .size = message.size}));
    self->returned_bytes = message.size;
    if (borrows && *message.text)
        return FAIL(FLASHSTORE_UNSUPPORTED, "%s cannot be saved while it has %s",
                    self->process.title, message.text);
    return FLASHSTORE_OK;
}

flashstore_status gpu_borrow(gpu_state *state)
{
    for (client *each = state->clients; each; each = each->next)
        if (each->agent)
            TRY(update_blocks(state, each, true));
    return FLASHSTORE_OK;
}

/* A client that does not answer is asked again the next time. */
void gpu_return_freed(gpu_state *state)
{
    bool was_recalled = false;
    for (int i = 0; i < RECALLS_AT_ONCE && recv(state->recalls, &(char){0}, 1, 0) >= 0; i++)
        was_recalled = true;
    remove_former_clients(state);
    was_recalled |= state->owes_blocks;
    state->owes_blocks = false;
    for (client *each = state->clients; each && was_recalled; each = each->next)
        if (each->agent && !each->is_stopped && update_blocks(state, each, false) != FLASHSTORE_OK)
            state->owes_blocks = true;
}
