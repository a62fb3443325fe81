/* The state, as of llama.cpp's build 9222:
 *
 *   u32 magic, sequence, streams (1), tokens
 *   for each token: u32 position, sequences (1), sequence
 *   u32 whether values are transposed, layers
 *   for each layer's keys: u32 type, u64 bytes of a row, and a row for each token
 *   for each layer's values: the same or, transposed, u32 type, bytes of an element, channels, and
 *     for each channel an element for each token */
#include "layout.h"

#include <stdlib.h>
#include <string.h>

enum {
    CELL_BYTES = 12
};

typedef struct walk {
    enum {
        MEASURE,
        SPLIT,
        JOIN
    } step;
    bool reads_frame; /* otherwise the state */
    bytes state, frame, records;
    size_t state_at, frame_at, record_at;
    size_t record_bytes; /* known once measured */
    uint64_t tokens;
    const char *problem;
} walk;

static void require(walk *self, bool condition, const char *problem)
{
    if (!condition && !self->problem)
        self->problem = problem;
}

static uint64_t number(walk *self, size_t size)
{
    bytes source = self->reads_frame ? self->frame : self->state;
    size_t at = self->reads_frame ? self->frame_at : self->state_at;
    require(self, at <= source.size && size <= source.size - at, "it ends early");
    if (self->problem)
        return 0;
    uint64_t value = 0;
    memcpy(&value, source.data + at, size);
    if (self->step == SPLIT)
        memcpy(self->frame.data + self->frame_at, &value, size);
    if (self->step == JOIN)
        memcpy(self->state.data + self->state_at, &value, size);
    self->state_at += size;
    self->frame_at += size;
    return value;
}

static void rows(walk *self, uint64_t row_bytes)
{
    size_t room = self->reads_frame ? self->records.size : self->state.size;
    require(self, row_bytes > 0 && self->tokens > 0, "it is empty");
    require(self, !self->problem && row_bytes <= room / self->tokens - self->record_at,
            "its rows do not fit it");
    if (self->problem)
        return;
    for (uint64_t token = 0; self->step != MEASURE && token < self->tokens; token++) {
        uint8_t *in_state = self->state.data + self->state_at + token * row_bytes;
        uint8_t *in_record = self->records.data + token * self->record_bytes + self->record_at;
        memcpy(self->step == SPLIT ? in_record : in_state,
               self->step == SPLIT ? in_state : in_record, row_bytes);
    }
    self->state_at += self->tokens * row_bytes;
    self->record_at += row_bytes;
}

static void layer(walk *self, bool is_transposed)
{
    number(self, 4);
    uint64_t row_bytes = number(self, is_transposed ? 4 : 8);
    uint64_t channels = is_transposed ? number(self, 4) : 1;
    for (uint64_t channel = 0; channel < channels && !self->problem; channel++)
        rows(self, row_bytes);
}

static void walk_through(walk *self)
{
    self->state_at = self->frame_at = self->record_at = 0;
    number(self, 8);
    require(self, number(self, 4) == 1, "it has several streams");
    self->tokens = number(self, 4);
    rows(self, CELL_BYTES);
    uint64_t is_transposed = number(self, 4), layers = number(self, 4);
    require(self, is_transposed <= 1, "its cells have other fields");
    for (uint64_t i = 0; i < 2 * layers && !self->problem; i++)
        layer(self, i >= layers && is_transposed);
}

static flashstore_status measure(walk *self)
{
    walk_through(self);
    self->record_bytes = self->record_at;
    size_t whole = self->reads_frame ? self->frame.size + self->records.size : self->state.size;
    require(self, self->state_at == whole, "more follows its first cache");
    if (!self->problem)
        return FLASHSTORE_OK;
    return flashstore_fail(FLASHSTORE_UNSUPPORTED,
                           "llama.cpp's KV layout is not that of one attention cache in build "
                           "9222: %s",
                           self->problem);
}

static bool allocate(bytes *made, size_t size)
{
    *made = (bytes){size > 0 ? malloc(size) : NULL, size};
    return made->data;
}

flashstore_status layout_split(bytes state, bytes *frame, bytes *records)
{
    walk self = {.state = state};
    flashstore_status status = measure(&self);
    if (status != FLASHSTORE_OK)
        return status;
    if (!allocate(frame, self.frame_at) || !allocate(records, state.size - self.frame_at))
        return flashstore_fail(FLASHSTORE_NO_MEMORY, "out of memory");
    self.step = SPLIT;
    self.frame = *frame;
    self.records = *records;
    walk_through(&self);
    return FLASHSTORE_OK;
}

flashstore_status layout_join(bytes frame, bytes records, bytes *state)
{
    walk self = {.reads_frame = true, .frame = frame, .records = records};
    flashstore_status status = measure(&self);
    if (status != FLASHSTORE_OK)
        return status;
    if (!allocate(state, self.state_at))
        return flashstore_fail(FLASHSTORE_NO_MEMORY, "out of memory");
    self.step = JOIN;
    self.state = *state;
    walk_through(&self);
    return FLASHSTORE_OK;
}
