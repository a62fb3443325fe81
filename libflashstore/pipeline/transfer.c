#include "libflashstore/pipeline/transfer.h"

#include <stdlib.h>
#include <string.h>

#include "backends/storage/uring/uring_storage.h"
#include "libflashstore/pipeline/pool.h"
#include "support/array.h"
#include "support/cancel.h"

enum {
    DEFAULT_STORAGE_DEPTH = 32,
    SMALL_READ_BYTES = 512 << 10
};

size_t storage_depth(const flashstore_storage *storage)
{
    return storage_is_remote(storage) ? min_u64(storage->connections, MAX_STORAGE_DEPTH)
                                      : DEFAULT_STORAGE_DEPTH;
}

void transfer_queue_init(transfer_queue *queue, const flashstore_storage *storage)
{
    *queue = (transfer_queue){.storage = storage};
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->ended, NULL);
}

void transfer_queue_free(transfer_queue *queue)
{
    pthread_cond_destroy(&queue->ended);
    pthread_mutex_destroy(&queue->lock);
}

/* These statuses mean something about the root or the caller, which a storage cannot know. From a
 * storage they count as I/O errors. */
static bool is_not_for_storage(flashstore_status status)
{
    return status == FLASHSTORE_CONFLICT || status == FLASHSTORE_OUTCOME_UNKNOWN ||
           status == FLASHSTORE_ROLLED_BACK || status == FLASHSTORE_CANCELLED;
}

/* The first failure stands, so that the GPU's is not taken for the storage's. */
static void keep_outcome(transfer *self, flashstore_status status, const char *message)
{
    if (status == FLASHSTORE_OK || self->status != FLASHSTORE_OK)
        return;
    self->status = status;
    self->message = message ? strdup(message) : NULL;
}

static void *move_window(windowed_request *request, uint64_t position, size_t *size)
{
    transfer *self = (transfer *)request;
    uint32_t length = (uint32_t)*size;
    uint8_t *bytes = NULL;
    flashstore_status status = window_range_move(&self->range, (uint32_t)position, &length, &bytes);
    keep_outcome(self, status, flashstore_error_message());
    *size = length;
    return status == FLASHSTORE_OK ? bytes : NULL;
}

static void on_done(flashstore_request *request, flashstore_status status, const char *message)
{
    transfer *ended = (transfer *)request;
    transfer_queue *queue = ended->queue;
    bool was_cancelled = status == FLASHSTORE_CANCELLED && cancel_flag_is_set(request->cancelled);
    keep_outcome(ended, is_not_for_storage(status) && !was_cancelled ? FLASHSTORE_IO : status,
                 message);
    status = window_range_end(&ended->range);
    keep_outcome(ended, status, flashstore_error_message());
    if (ended->slot)
        pool_give(ended->slot_home, ended->slot);

    pthread_mutex_lock(&queue->lock);
    *(queue->first_ended ? &queue->last_ended->next : &queue->first_ended) = ended;
    queue->last_ended = ended;
    pthread_cond_signal(&queue->ended);
    if (queue->wakeup)
        event_signal(queue->wakeup);
    pthread_mutex_unlock(&queue->lock);
}

void transfer_start(transfer_queue *queue, storage_operation *operation, transfer *started)
{
    started->request.struct_size = sizeof started->request;
    started->request.name = started->name.text;
    started->request.done = on_done;
    started->windowed.move_window = move_window;
    started->status = FLASHSTORE_OK;
    started->message = NULL;
    started->queue = queue;
    started->next = NULL;
    queue->uncollected++;
    cancel_note_activity();
    cancel_poll();
    const cancel_scope *scope = cancel_current();
    if (scope)
        started->request.cancelled = operation == queue->storage->remove
                                         ? &scope->cleanup_is_cancelled
                                         : &scope->is_cancelled;
    if (cancel_flag_is_set(started->request.cancelled))
        on_done(&started->request, FLASHSTORE_CANCELLED, "cancelled");
    else
        operation(queue->storage->context, &started->request);
}

transfer *transfer_collect(transfer_queue *queue, bool wait, flashstore_status *outcome)
{
    *outcome = FLASHSTORE_OK;
    if (queue->uncollected == 0)
        return NULL;
    pthread_mutex_lock(&queue->lock);
    while (wait && !queue->first_ended)
        cancel_wait(&queue->ended, &queue->lock);
    transfer *ended = queue->first_ended;
    if (ended)
        queue->first_ended = ended->next;
    pthread_mutex_unlock(&queue->lock);
    if (!ended)
        return NULL;

    cancel_note_activity();
    queue->uncollected--;
    if (ended->status != FLASHSTORE_OK)
        *outcome = flashstore_fail(ended->status, "%s",
                                   ended->message ? ended->message : "the storage failed");
    free(ended->message);
    return ended;
}

flashstore_status storage_run(const flashstore_storage *storage, storage_operation *operation,
                              transfer *alone)
{
    transfer_queue queue;
    flashstore_status outcome;
    transfer_queue_init(&queue, storage);
    transfer_start(&queue, operation, alone);
    transfer_collect(&queue, true, &outcome);
    transfer_queue_free(&queue);
    alone->queue = NULL;
    return outcome;
}

flashstore_status storage_read(const flashstore_storage *storage, const object_name *name,
                               uint64_t offset, void *buffer, size_t size)
{
    flashstore_piece piece = {offset, buffer, size};
    transfer read = {.name = *name, .request = {.pieces = &piece, .piece_count = 1}};
    read.request.name = name->text;
    flashstore_status outcome;
    if (size > SMALL_READ_BYTES || !uring_storage_read_here(storage, &read.request, &outcome))
        return storage_run(storage, storage->read, &read);
    cancel_note_activity();
    TRY(outcome);
    return cancel_check();
}

typedef struct lister {
    object_kind kind;
    object_list *list;
    bool out_of_memory;
} lister;

static void on_found(flashstore_request *request, const char *name, uint64_t size)
{
    lister *self = request->owner;
    object_list *list = self->list;
    if (!object_name_is_ours(self->kind, name))
        return;
    if (ARRAY_RESERVE(list->objects, list->capacity, list->count + 1) != FLASHSTORE_OK) {
        self->out_of_memory = true;
        return;
    }
    listed_object *found = &list->objects[list->count++];
    *found = (listed_object){.kind = self->kind, .size = size};
    memcpy(found->name.text, name, strlen(name));
}

/* A listed object starts with its name. */
static int compare_names(const void *a, const void *b)
{
    return strcmp(((const object_name *)a)->text, ((const object_name *)b)->text);
}

flashstore_status storage_list(const flashstore_storage *storage, object_kind kind,
                               object_list *list)
{
    lister self = {.kind = kind, .list = list};
    transfer listing = {.request = {.found = on_found, .owner = &self}};
    memcpy(listing.name.text, object_folder(kind), strlen(object_folder(kind)));
    TRY(storage_run(storage, storage->list, &listing));
    if (list->count)
        qsort(list->objects, list->count, sizeof *list->objects, compare_names);
    return self.out_of_memory ? FAIL_NO_MEMORY() : FLASHSTORE_OK;
}

const listed_object *object_list_find(const object_list *list, const object_name *name)
{
    if (list->count == 0)
        return NULL;
    return bsearch(name, list->objects, list->count, sizeof *list->objects, compare_names);
}

flashstore_status fail_on_object(flashstore_status status, const object_name *name)
{
    if (status == FLASHSTORE_NOT_FOUND)
        return FAIL(FLASHSTORE_DAMAGED, "%s is missing", name->text);
    if (status != FLASHSTORE_DAMAGED && strstr(flashstore_error_message(), name->text))
        return status;
    return flashstore_fail(
        status, status == FLASHSTORE_DAMAGED ? "%s is damaged: %s" : "cannot read %s: %s",
        name->text, flashstore_error_message());
}
