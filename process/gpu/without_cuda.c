/* A build without CUDA has no clients. */
#include "process/gpu/gpu.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

#define SUCCEEDS(name, ...)                                                                        \
    flashstore_status name(__VA_ARGS__)                                                            \
    {                                                                                              \
        return FLASHSTORE_OK;                                                                      \
    }

SUCCEEDS(gpu_open, flashstore_lineage *lineage, gpu_state **state)
SUCCEEDS(gpu_borrow, gpu_state *state)
SUCCEEDS(gpu_confirm_clients, const gpu_state *state, const process_tree *tree)
SUCCEEDS(gpu_stop, gpu_state *state, bool suspends)
SUCCEEDS(gpu_detach, gpu_state *state)
SUCCEEDS(gpu_save_contexts, gpu_state *state)
SUCCEEDS(gpu_restore_contexts, gpu_state *state)
SUCCEEDS(gpu_attach, gpu_state *state)
SUCCEEDS(gpu_go, gpu_state *state)
SUCCEEDS(gpu_plan_descriptors, gpu_state *state)
SUCCEEDS(gpu_check_descriptors, const gpu_state *state)
SUCCEEDS(gpu_create_blocks, gpu_state *state)
SUCCEEDS(gpu_fill_blocks, gpu_state *state, flashstore_lineage *other, uint64_t generation,
         const flashstore_restore_options *options)
SUCCEEDS(gpu_adopt, gpu_state *state, const process_tree *tree)

flashstore_status gpu_examine(void)
{
    return FAIL(FLASHSTORE_UNSUPPORTED, "this flashstore was not built with CUDA for x86-64");
}

flashstore_status gpu_find_clients(gpu_state *state, const process_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        if (tree_has_descriptor(tree->items[i].pid, DRIVER_DEVICES))
            return gpu_examine();
    return FLASHSTORE_OK;
}

flashstore_status gpu_expect(gpu_state *state, const json_t *description)
{
    return json_is_null(description) ? FLASHSTORE_OK : gpu_examine();
}

flashstore_status gpu_save_blocks(gpu_state *state, flashstore_lineage *other)
{
    return gpu_examine();
}

json_t *gpu_describe(const gpu_state *state)
{
    return json_null();
}

int gpu_recall_descriptor(const gpu_state *state)
{
    return -1;
}

bool gpu_has_clients(const gpu_state *state)
{
    return false;
}

uint64_t gpu_bytes(const gpu_state *state)
{
    return 0;
}

void gpu_return_freed(gpu_state *state)
{
}

void gpu_reserve_descriptors(gpu_state *state)
{
}

void gpu_free_blocks(gpu_state *state)
{
}

void gpu_close(gpu_state *state)
{
}

/* NOLINTEND(misc-unused-parameters) */
