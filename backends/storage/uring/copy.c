#include "backends/storage/uring/copy.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/storage/uring/batch.h"
#include "backends/storage/uring/mapping.h"
#include "backends/storage/uring/stream_copy.h"
#include "support/array.h"

typedef struct copier {
    const flashstore_request *request;
    const file_mapping *mapping; /* or NULL; system calls move what it does not cover */
    uint64_t position;           /* among the bytes that pass through the window */
    batch calls;
} copier;

static int copy_range(copier *self, flashstore_piece range)
{
    if (self->mapping && range.offset < self->mapping->end) {
        size_t size = min_u64(range.size, self->mapping->end - range.offset);
        uint8_t *mapped = mapping_reach(self->mapping, range.offset, size);
        if (self->calls.work == RING_WRITE)
            stream_copy(mapped, range.data, size);
        else
            memcpy(range.data, mapped, size);
        range = (flashstore_piece){range.offset + size, (uint8_t *)range.data + size,
                                   range.size - size};
    }
    int error = batch_add(&self->calls, range);
    return error ? error : batch_run(&self->calls);
}

static int copy_piece(copier *self, flashstore_piece piece)
{
    if (piece.data)
        return copy_range(self, piece);
    windowed_request *request = (windowed_request *)self->request;
    int error = 0;
    for (size_t done = 0, size; !error && done < piece.size; done += size) {
        size = piece.size - done;
        void *window = request->move_window(request, self->position, &size);
        error = window ? copy_range(self, (flashstore_piece){piece.offset + done, window, size})
                       : ECANCELED;
        self->position += size;
    }
    return error;
}

static int copy(int file, ring_work work, const flashstore_request *request,
                const file_mapping *mapping)
{
    copier self = {
        .request = request,
        .mapping = mapping,
        .calls = {.file = file, .work = work, .operation_bytes = BATCH_MAX_OPERATION_BYTES}};
    int error = 0;
    for (size_t i = 0; !error && i < request->piece_count; i++)
        error = copy_piece(&self, request->pieces[i]);
    return error;
}

int copy_to_file(int file, const flashstore_request *request, uint64_t reused_bytes)
{
    file_mapping mapping;
    if (reused_bytes > 0 && mapping_open(file, 0, reused_bytes, true, &mapping)) {
        int error = copy(file, RING_WRITE, request, &mapping);
        if (mapping_close(&mapping) || error)
            return error;
        /* System calls succeed where the mapping failed, or say why not. */
    }
    return copy(file, RING_WRITE, request, NULL);
}

int copy_from_file(int file, const flashstore_request *request, bool maps)
{
    const flashstore_piece *last = &request->pieces[request->piece_count - 1];
    uint64_t end = last->offset + last->size;
    file_mapping mapping;
    if (!maps || !mapping_open(file, request->pieces->offset, end, false, &mapping))
        return copy(file, RING_READ, request, NULL);
    int error = copy(file, RING_READ, request, &mapping);
    bool has_faulted = !mapping_close(&mapping);
    /* A cut within the last page raises no signal. */
    struct stat found;
    if (!error && fstat(file, &found) != 0)
        return errno;
    return error ? error : (uint64_t)found.st_size < end ? ENODATA : has_faulted ? EIO : 0;
}
