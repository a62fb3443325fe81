/* The GPUs' part of a snapshot's description. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "process/gpu/internal.h"

static json_t *describe_gpu(const gpu_state *state, CUdevice gpu)
{
    json_int_t uuid[2];
    memcpy(uuid, machine.gpus[gpu], UUID_BYTES);
    return json_pack("{ss s[II] sI}", "name", machine.names[gpu], "uuid", uuid[0], uuid[1],
                     "context_bytes", (json_int_t)state->context_bytes[gpu]);
}

static json_t *describe_client(const client *self)
{
    json_t *blocks = json_array();
    int failures = 0;
    for (const block *each = self->blocks; each; each = each->next)
        failures |= json_array_append_new(blocks, json_pack("[IIib]", (json_int_t)each->id,
                                                            (json_int_t)each->size, each->gpu,
                                                            each->is_for_rdma));
    json_t *description = json_pack("{si sb so}", "pid", self->process.inner_pid, "has_agent",
                                    self->agent != 0, "blocks", blocks);
    if (failures)
        json_decref(description);
    return failures ? NULL : description;
}

json_t *gpu_describe(const gpu_state *state)
{
    if (!state->clients)
        return json_null();
    json_t *gpus = json_array(), *clients = json_array();
    int failures = 0;
    for (CUdevice gpu = 0; gpu < machine.gpu_count; gpu++)
        failures |= json_array_append_new(gpus, describe_gpu(state, gpu));
    for (const client *each = state->clients; each; each = each->next)
        failures |= json_array_append_new(clients, describe_client(each));
    json_t *description =
        json_pack("{ss so so}", "driver", machine.driver_version, "gpus", gpus, "clients", clients);
    if (failures)
        json_decref(description);
    return failures ? NULL : description;
}

static flashstore_status fail_unreadable(void)
{
    return FAIL(FLASHSTORE_UNSUPPORTED, "its description of the GPUs cannot be read");
}

static flashstore_status expect_gpus(gpu_state *state, const json_t *gpus)
{
    if (json_array_size(gpus) != (size_t)machine.gpu_count)
        return FAIL(FLASHSTORE_GPU, "it saw %zu GPUs, and %d are visible here",
                    json_array_size(gpus), machine.gpu_count);
    for (CUdevice gpu = 0; gpu < machine.gpu_count; gpu++) {
        const char *name;
        json_int_t uuid[2], context_bytes;
        if (json_unpack(json_array_get(gpus, (size_t)gpu), "{ss s[II] sI}", "name", &name, "uuid",
                        &uuid[0], &uuid[1], "context_bytes", &context_bytes) != 0)
            return fail_unreadable();
        if (strcmp(name, machine.names[gpu]) != 0)
            return FAIL(FLASHSTORE_GPU, "its GPU %d was %s, and here that is %s", gpu, name,
                        machine.names[gpu]);
        memcpy(state->former_gpus[gpu], uuid, UUID_BYTES);
        state->has_moved |= memcmp(uuid, machine.gpus[gpu], UUID_BYTES) != 0;
        state->context_bytes[gpu] = (uint64_t)context_bytes;
    }
    return FLASHSTORE_OK;
}

static flashstore_status expect_client(gpu_state *state, json_t *description, client *self)
{
    json_t *blocks;
    int has_agent;
    if (json_unpack(description, "{si sb so}", "pid", &self->process.inner_pid, "has_agent",
                    &has_agent, "blocks", &blocks) != 0)
        return fail_unreadable();
    self->context = CONTEXT_SAVED;
    self->is_stopped = self->is_detached = has_agent;
    block **end = &self->blocks;
    for (size_t i = 0; i < json_array_size(blocks); i++, end = &(*end)->next) {
        json_int_t id, size;
        int gpu, is_for_rdma;
        if (json_unpack(json_array_get(blocks, i), "[IIib]", &id, &size, &gpu, &is_for_rdma) != 0 ||
            gpu < 0 || gpu >= machine.gpu_count)
            return fail_unreadable();
        const block wanted = {
            .id = (uint64_t)id, .size = (size_t)size, .gpu = gpu, .is_for_rdma = is_for_rdma};
        TRY(block_add(state, self, &wanted, end));
    }
    return FLASHSTORE_OK;
}

flashstore_status gpu_expect(gpu_state *state, const json_t *description)
{
    if (json_is_null(description))
        return FLASHSTORE_OK;
    const char *driver_version = json_string_value(json_object_get(description, "driver"));
    if (!driver_version)
        return fail_unreadable();
    if (machine_start() != FLASHSTORE_OK)
        return FAIL(FLASHSTORE_GPU, "it used a GPU, but %s", flashstore_error_message());
    TRY(expect_gpus(state, json_object_get(description, "gpus")));
    if (strcmp(driver_version, machine.driver_version) != 0)
        return FAIL(FLASHSTORE_GPU, "it ran on the NVIDIA driver %s, and this is the driver %s",
                    driver_version, machine.driver_version);
    const json_t *clients = json_object_get(description, "clients");
    client **end = &state->clients;
    for (size_t i = 0; i < json_array_size(clients); i++, end = &(*end)->next) {
        if (!(*end = calloc(1, sizeof **end)))
            return FAIL_NO_MEMORY();
        TRY(expect_client(state, json_array_get(clients, i), *end));
    }
    return FLASHSTORE_OK;
}

flashstore_status gpu_adopt(gpu_state *state, const process_tree *tree)
{
    for (client *each = state->clients; each; each = each->next) {
        for (size_t i = 0; i < tree->count; i++)
            if (tree->items[i].inner_pid == each->process.inner_pid)
                each->process = tree->items[i];
        if (each->is_stopped)
            each->agent = tree_find_thread(each->process.pid, AGENT_THREAD_NAME);
        if (!each->process.pid || (each->is_stopped && !each->agent))
            return FAIL(FLASHSTORE_IO, "one of its processes ended as it came back");
    }
    return FLASHSTORE_OK;
}
