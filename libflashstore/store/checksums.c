#include "libflashstore/store/checksums.h"

#include <stdlib.h>

#include "libflashstore/store/objects.h"
#include "support/array.h"
#include "support/workers.h"

enum {
    READ_BYTES = 4 << 20,
    MAX_READERS = 16,
    OBJECTS_AT_ONCE = 32
};

typedef struct scrubber {
    const flashstore_storage *storage;
    const listed_object *objects; /* those being read now */
    kept_error verdicts[OBJECTS_AT_ONCE];
    uint8_t *buffers; /* READ_BYTES for each worker */
} scrubber;

typedef struct block_sums {
    checksum *sums;
    size_t count;
    size_t capacity;
} block_sums;

/* The list grows with what is really read, whatever size the storage claims. */
static flashstore_status sum_section(const flashstore_storage *storage, const object_name *name,
                                     uint64_t offset, uint64_t end, uint8_t *buffer,
                                     block_sums *list)
{
    for (; offset < end; offset += READ_BYTES) {
        size_t size = smaller(READ_BYTES, end - offset);
        size_t blocks = divide_up(size, CHECKSUM_BLOCK_BYTES);
        TRY(storage_read(storage, name, offset, buffer, size));
        TRY(ARRAY_RESERVE(list->sums, list->capacity, list->count + blocks));
        checksum_blocks(buffer, size, &list->sums[list->count]);
        list->count += blocks;
    }
    return FLASHSTORE_OK;
}

static flashstore_status check_sum(const flashstore_storage *storage, const listed_object *object,
                                   const trailer *end, uint8_t *buffer)
{
    if (end->kind != object->kind || end->data_bytes > object->size - TRAILER_BYTES ||
        end->data_bytes > MAX_PACK_DATA_BYTES || object->size >= MAX_SECTION_BYTES)
        return FAIL(FLASHSTORE_DAMAGED, "its trailer does not fit it");
    block_sums list = {0};
    flashstore_status status =
        sum_section(storage, &object->name, 0, end->data_bytes, buffer, &list);
    if (status == FLASHSTORE_OK)
        status = sum_section(storage, &object->name, end->data_bytes,
                             object->size - sizeof end->sum, buffer, &list);
    if (status == FLASHSTORE_OK) {
        checksum sum = checksum_of(list.sums, list.count * sizeof sum);
        if (memcmp(&sum, &end->sum, sizeof sum) != 0)
            status = FAIL(FLASHSTORE_DAMAGED, "it does not match its checksum");
    }
    free(list.sums);
    return status;
}

flashstore_status checksums_check_one(const flashstore_storage *storage,
                                      const listed_object *object, const trailer *end)
{
    uint8_t *buffer = malloc(READ_BYTES);
    flashstore_status status = buffer ? check_sum(storage, object, end, buffer) : FAIL_NO_MEMORY();
    free(buffer);
    return status;
}

static flashstore_status scrub_object(void *context, size_t step, uint32_t worker)
{
    scrubber *self = context;
    const listed_object *object = &self->objects[step];
    trailer end;
    flashstore_status status = object_read_trailer(self->storage, object, &end);
    if (status == FLASHSTORE_OK)
        status =
            check_sum(self->storage, object, &end, self->buffers + (size_t)worker * READ_BYTES);
    self->verdicts[step].status = FLASHSTORE_OK;
    /* One that is gone since it was listed was collected, or its save gave up. */
    if (status == FLASHSTORE_OK || status == FLASHSTORE_NOT_FOUND)
        return FLASHSTORE_OK;
    status = fail_on_object(status, &object->name);
    error_keep(&self->verdicts[step], status);
    return is_loss(status) ? FLASHSTORE_OK : status;
}

static flashstore_status scrub_all(scrubber *self, workers *threads, const object_list *all,
                                   findings *found)
{
    for (size_t first = 0; first < all->count; first += OBJECTS_AT_ONCE) {
        size_t count = smaller(OBJECTS_AT_ONCE, all->count - first);
        self->objects = &all->objects[first];
        TRY(workers_run(threads, count, scrub_object, self));
        for (size_t i = 0; i < count; i++) {
            if (error_raise(&self->verdicts[i]) != FLASHSTORE_OK)
                findings_add_object(found, self->verdicts[i].status, self->objects[i].name.text);
            found->result.objects++;
            found->result.bytes += self->objects[i].size;
            found->progress.done_bytes += self->objects[i].size;
        }
        TRY(progress_report(&found->progress));
    }
    return FLASHSTORE_OK;
}

flashstore_status checksums_check(const flashstore_storage *storage, const object_list *all,
                                  uint32_t threads, findings *found)
{
    uint32_t readers = (uint32_t)smaller(threads, MAX_READERS);
    scrubber *self = malloc(sizeof *self + (size_t)readers * READ_BYTES);
    if (!self)
        return FAIL_NO_MEMORY();
    self->storage = storage;
    self->buffers = (uint8_t *)(self + 1);
    workers *crew = NULL;
    flashstore_status status = workers_create(readers, &crew);
    if (status == FLASHSTORE_OK)
        status = scrub_all(self, crew, all, found);
    workers_destroy(crew);
    free(self);
    return status;
}
