#include "tests/libflashstore/sweeps/image.h"

#include <stdio.h>

#include "libflashstore/pipeline/transfer.h"

static void run_on(const flashstore_storage *storage, storage_operation *start,
                   const image_object *object)
{
    flashstore_piece whole = {0, object->bytes, object->size};
    transfer work = {.request = {.pieces = &whole, .piece_count = 1}, .name = object->name};
    assert_ok(storage_run(storage, start, &work));
}

static void add_object(flashstore_request *request, const char *name, uint64_t size)
{
    image *self = request->owner;
    if (strstr(name, "notes/done-")) /* A receipt has no bytes, and nothing refers to it. */
        return;
    require(self->count < MOST_IMAGE_OBJECTS);
    image_object *object = &self->objects[self->count++];
    *object = (image_object){.bytes = malloc(size + 1), .size = size};
    require(object->bytes);
    snprintf(object->name.text, sizeof object->name.text, "%s", name);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const image_object *)a)->name.text, ((const image_object *)b)->name.text);
}

static void take_store(image *self, const site *from, store_role store)
{
    const flashstore_storage *storage = &from->real_storages[store];
    size_t first = self->count;
    transfer listing = {.request = {.found = add_object, .owner = self}};
    assert_ok(storage_run(storage, storage->list, &listing));
    qsort(self->objects + first, self->count - first, sizeof *self->objects, compare_names);
    for (size_t i = first; i < self->count; i++) {
        self->objects[i].store = store;
        run_on(storage, storage->read, &self->objects[i]);
    }
    const flashstore_authority *home = &from->real_authorities[HOME];
    image_object *record = &self->records[store];
    require((record->bytes = malloc(FLASHSTORE_MAX_RECORD_BYTES)));
    flashstore_status status =
        home->read(home->context, store_names[store], record->bytes, &record->size, &(uint64_t){0});
    require(status == FLASHSTORE_OK || status == FLASHSTORE_NOT_FOUND);
}

image *image_take(const site *from)
{
    image *self = calloc(1, sizeof *self);
    require(self);
    for (store_role store = ORIGINAL; store < STORE_COUNT; store++)
        take_store(self, from, store);
    return self;
}

void image_free(image *self)
{
    for (size_t i = 0; i < self->count; i++)
        free(self->objects[i].bytes);
    for (size_t i = 0; i < STORE_COUNT; i++)
        free(self->records[i].bytes);
    free(self);
}

void image_load(const image *self, const site *to)
{
    for (size_t i = 0; i < self->count; i++)
        site_set_object(to, &self->objects[i]);
    const flashstore_authority *home = &to->real_authorities[HOME];
    for (size_t i = 0; i < STORE_COUNT; i++)
        if (self->records[i].size)
            assert_ok(home->swap(home->context, store_names[i], 0, self->records[i].bytes,
                                 self->records[i].size));
}

const image_object *image_find(const image *self, const char *prefix)
{
    const image_object *object = self->objects;
    while (strncmp(object->name.text, prefix, strlen(prefix)) != 0)
        require(++object < self->objects + self->count);
    return object;
}

void site_set_object(const site *to, const image_object *object)
{
    const flashstore_storage *storage = &to->real_storages[object->store];
    run_on(storage, storage->remove, object);
    if (object->bytes)
        run_on(storage, storage->put, object);
}
