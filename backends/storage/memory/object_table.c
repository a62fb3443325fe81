#include "backends/storage/memory/object_table.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "support/array.h"

memory_object *memory_object_create(const char *name, size_t size)
{
    size_t name_bytes = strlen(name) + 1;
    if (size > PTRDIFF_MAX - sizeof(memory_object) - name_bytes)
        return NULL;
    memory_object *object = malloc(sizeof *object + size + name_bytes);
    if (!object)
        return NULL;
    object->bytes = (uint8_t *)(object + 1);
    object->size = size;
    object->name = memcpy(object->bytes + size, name, name_bytes);
    atomic_init(&object->references, 1);
    return object;
}

void memory_object_release(memory_object *object)
{
    if (atomic_fetch_sub(&object->references, 1) == 1)
        free(object);
}

static memory_object *retain(memory_object *object)
{
    atomic_fetch_add(&object->references, 1);
    return object;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const memory_object *)a)->name, ((const memory_object *)b)->name);
}

void object_table_init(object_table *table)
{
    pthread_mutex_init(&table->lock, NULL);
    table->tree = NULL;
}

static void release_node(void *object)
{
    memory_object_release(object);
}

void object_table_destroy(object_table *table)
{
    tdestroy(table->tree, release_node);
    pthread_mutex_destroy(&table->lock);
}

flashstore_status object_table_add(object_table *table, memory_object *object)
{
    flashstore_status status = FLASHSTORE_OK;
    pthread_mutex_lock(&table->lock);
    memory_object **node = tsearch(object, &table->tree, compare_names);
    if (!node)
        status = FAIL_NO_MEMORY();
    else if (*node != object)
        status = FAIL(FLASHSTORE_EXISTS, "memory://%s exists already", object->name);
    else
        retain(object);
    pthread_mutex_unlock(&table->lock);
    return status;
}

memory_object *object_table_find(object_table *table, const char *name)
{
    pthread_mutex_lock(&table->lock);
    memory_object **node = tfind(&(memory_object){.name = name}, &table->tree, compare_names);
    memory_object *object = node ? retain(*node) : NULL;
    pthread_mutex_unlock(&table->lock);
    return object;
}

void object_table_remove(object_table *table, const char *name)
{
    pthread_mutex_lock(&table->lock);
    memory_object **node = tfind(&(memory_object){.name = name}, &table->tree, compare_names);
    memory_object *object = node ? *node : NULL;
    if (object)
        tdelete(object, &table->tree, compare_names);
    pthread_mutex_unlock(&table->lock);
    if (object)
        memory_object_release(object);
}

typedef struct selection {
    const char *prefix;
    size_t prefix_bytes;
    memory_object **objects;
    size_t count;
    size_t capacity;
    flashstore_status status;
} selection;

static void select_node(const void *node, VISIT visit, void *context)
{
    selection *selected = context;
    memory_object *object = *(memory_object *const *)node;
    if ((visit != postorder && visit != leaf) || selected->status != FLASHSTORE_OK ||
        strncmp(object->name, selected->prefix, selected->prefix_bytes) != 0)
        return;
    selected->status = ARRAY_RESERVE(selected->objects, selected->capacity, selected->count + 1);
    if (selected->status == FLASHSTORE_OK)
        selected->objects[selected->count++] = object;
}

flashstore_status object_table_select(object_table *table, const char *prefix,
                                      memory_object ***objects, size_t *count)
{
    selection selected = {.prefix = prefix, .prefix_bytes = strlen(prefix)};
    pthread_mutex_lock(&table->lock);
    twalk_r(table->tree, select_node, &selected);
    for (size_t i = 0; selected.status == FLASHSTORE_OK && i < selected.count; i++)
        retain(selected.objects[i]);
    pthread_mutex_unlock(&table->lock);
    if (selected.status != FLASHSTORE_OK) {
        free(selected.objects);
        return selected.status;
    }
    *objects = selected.objects;
    *count = selected.count;
    return FLASHSTORE_OK;
}
