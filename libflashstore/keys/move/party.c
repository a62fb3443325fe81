#include "libflashstore/keys/move/party.h"

#include <stdlib.h>

#include "support/secret.h"

static flashstore_status decode(party *self)
{
    move_note *note = &self->note;
    self->holds = HOLDS_RECORD;
    *note = (move_note){.record = self->bytes, .record_bytes = self->size};
    if (is_move_note(self->bytes, self->size)) {
        TRY(move_note_decode(self->bytes, self->size, note));
        self->holds = (holding)note->stage;
        if (note->stage != MOVE_FROZEN)
            return FLASHSTORE_OK;
    }
    store_root root;
    TRY(record_decode(note->record, note->record_bytes, &self->keys, &root));
    memcpy(note->store_id, self->keys.store_id, STORE_ID_BYTES);
    return FLASHSTORE_OK;
}

flashstore_status party_read(party *self, const char *name)
{
    flashstore_status status = self->authority.read(self->authority.context, name, self->bytes,
                                                    &self->size, &self->version);
    if (status == FLASHSTORE_NOT_FOUND) {
        self->holds = HOLDS_NOTHING;
        self->version = 0;
        return FLASHSTORE_OK;
    }
    TRY(status);
    if (self->size > sizeof self->bytes || self->version == 0)
        return FAIL(FLASHSTORE_INVALID, "%s gave an impossible size or version", self->place);
    if ((status = decode(self)) != FLASHSTORE_OK)
        return flashstore_fail(status, "cannot use what %s holds for %s: %s", self->place, name,
                               flashstore_error_message());
    return FLASHSTORE_OK;
}

flashstore_status party_write(party *self, const char *name, const void *bytes, size_t size)
{
    return self->authority.swap(self->authority.context, name, self->version, bytes, size);
}

flashstore_status party_write_note(party *self, const char *name, const move_note *note)
{
    encoder out = {0};
    move_note_encode(&out, note);
    flashstore_status status = encode_finish(&out);
    if (status == FLASHSTORE_OK)
        status = party_write(self, name, out.bytes, out.size);
    encoder_wipe_and_free(&out);
    return status;
}
