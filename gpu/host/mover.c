#include "gpu/host/mover.h"

flashstore_status mover_add(mover *self, const fragment *piece, uint8_t *buffer)
{
    if (!piece->stream) {
        if (self->to_fragments)
            memcpy(fragment_memory(piece), buffer, piece->length);
        else
            memcpy(buffer, fragment_memory(piece), piece->length);
        return FLASHSTORE_OK;
    }
    if (piece->stream != self->stream || piece->address != self->offset + self->size ||
        buffer != self->buffer + self->size) {
        TRY(mover_finish(self));
        self->stream = piece->stream;
        self->offset = piece->address;
        self->buffer = buffer;
    }
    self->size += piece->length;
    return FLASHSTORE_OK;
}

flashstore_status mover_finish(mover *self)
{
    const stream_access *streams = self->streams;
    uint32_t stream = self->stream;
    size_t size = self->size;
    self->stream = 0;
    self->size = 0;
    if (!stream)
        return FLASHSTORE_OK;
    if (self->to_fragments)
        return streams->write(streams->context, stream, self->offset, self->buffer, size);
    return streams->read(streams->context, stream, self->offset, self->buffer, size);
}
