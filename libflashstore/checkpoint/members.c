#include "libflashstore/checkpoint/members.h"

#include <search.h>
#include <stdlib.h>

#include "support/array.h"

flashstore_status member_create(const flashstore_region *memory, member **created)
{
    size_t name_bytes = strlen(memory->name) + 1;
    member *made = calloc(1, sizeof *made + name_bytes);
    if (!made)
        return FAIL_NO_MEMORY();
    atomic_init(&made->holders, 1);
    made->memory = *memory;
    made->memory.name = memcpy(made->name, memory->name, name_bytes);
    *created = made;
    return FLASHSTORE_OK;
}

flashstore_status member_create_blob(const char *name, uint64_t size, member **created)
{
    flashstore_region memory = {.name = name, .base = malloc(max_u64(size, 1)), .size = size};
    flashstore_status status = memory.base ? member_create(&memory, created) : FAIL_NO_MEMORY();
    if (status == FLASHSTORE_OK)
        (*created)->is_blob = true;
    else
        free(memory.base);
    return status;
}

member *member_hold(member *held)
{
    atomic_fetch_add(&held->holders, 1);
    return held;
}

void member_release(member *released)
{
    if (!released || atomic_fetch_sub(&released->holders, 1) > 1)
        return;
    if (released->is_blob)
        free(released->memory.base);
    tracker_free(released->tracker);
    free(released->deltas.bases);
    free(released->deltas.sizes);
    if (released->source.close)
        released->source.close(released->source.context);
    free(released);
}

/* A member starts with its flashstore_region, so a region serves as a search key. */
static int compare_names(const void *a, const void *b)
{
    return strcmp(((const flashstore_region *)a)->name, ((const flashstore_region *)b)->name);
}

member *member_set_find(const member_set *set, const char *name)
{
    member **found = tfind(&(flashstore_region){.name = name}, &set->tree, compare_names);
    return found ? *found : NULL;
}

static void forget_order(member_set *set)
{
    free(set->in_order);
    set->in_order = NULL;
}

flashstore_status member_set_put(member_set *set, member *added)
{
    member **place = tsearch(added, &set->tree, compare_names);
    if (!place) {
        member_release(added);
        return FAIL_NO_MEMORY();
    }
    if (*place == added) {
        set->count++;
    } else {
        member_release(*place);
        *place = added;
    }
    forget_order(set);
    return FLASHSTORE_OK;
}

void member_set_remove(member_set *set, member *removed)
{
    tdelete(removed, &set->tree, compare_names);
    member_release(removed);
    set->count--;
    forget_order(set);
}

static void append_member(const void *node, VISIT visit, void *context)
{
    member ***next = context;
    if (visit == postorder || visit == leaf)
        *(*next)++ = *(member *const *)node;
}

flashstore_status member_set_sort(member_set *set)
{
    if (set->in_order)
        return FLASHSTORE_OK;
    member **next = set->in_order = calloc(set->count + 1, sizeof(member *));
    if (!next)
        return FAIL_NO_MEMORY();
    twalk_r(set->tree, append_member, &next);
    return FLASHSTORE_OK;
}

static void free_node(void *freed)
{
    member_release(freed);
}

void member_set_free(member_set *set)
{
    tdestroy(set->tree, free_node);
    free(set->in_order);
    *set = (member_set){0};
}
