/* flashstore_key_move(): finds the record and the two authorities. */
#include <stdio.h>
#include <stdlib.h>

#include "libflashstore/arguments.h"
#include "libflashstore/keys/move/handover.h"
#include "libflashstore/store/attach.h"
#include "libflashstore/store/backends.h"
#include "support/secret.h"

typedef struct mover {
    flashstore_move_options options;
    party from; /* its authority is the store's */
    party to;
} mover;

static void name_party(party *self, const char *real_location, const char *given)
{
    const char *place = real_location ? real_location : given;
    snprintf(self->place, sizeof self->place, "%s", place && *place ? place : "a plug-in");
}

static flashstore_status open_new_authority(const flashstore *store, bool storage_is_custom,
                                            mover *self)
{
    const flashstore_options choice = {.authority = self->options.authority,
                                       .custom_authority = self->options.custom_authority};
    char *real_location = NULL;
    location where;
    flashstore_status status = storage_is_custom ? location_of_plug_in(store->location, &where)
                                                 : location_parse_own(store->location, &where);
    if (status == FLASHSTORE_OK)
        status =
            choose_authority(&where, &store->storage, &choice, &self->to.authority, &real_location);
    name_party(&self->to, real_location, choice.authority);
    free(real_location);
    location_free(&where);
    return status;
}

/* An old backup of the authority, say, must not become the store's owner. */
static flashstore_status check_store_opens(flashstore *store, const location *known_as,
                                           flashstore_options options)
{
    options.mode = FLASHSTORE_OPEN_EXISTING;
    store->read_only = false;
    TRY(store_attach(store, known_as, &options, NULL));
    if (store->keys->is_imported)
        return FAIL(FLASHSTORE_READ_ONLY, "the key of %s is imported: only its owner can move it",
                    store->location);
    return FLASHSTORE_OK;
}

/* If two spellings of one location both had a record, the first would hide the other. */
static flashstore_status check_other_spellings(party *to, const location *known_as,
                                               const char *name)
{
    for (size_t i = 0; i < known_as->count; i++) {
        if (known_as->spellings[i] == name)
            continue;
        TRY(party_read(to, known_as->spellings[i]));
        if (to->holds != HOLDS_NOTHING)
            return FAIL(FLASHSTORE_EXISTS, "the authority %s already knows a store as %s",
                        to->place, known_as->spellings[i]);
    }
    return FLASHSTORE_OK;
}

static flashstore_status move(flashstore *store, const location *known_as,
                              const flashstore_options *options, void *context)
{
    mover *self = context;
    self->from.authority = store->record.authority;
    name_party(&self->from, store->authority_location, options->authority);
    TRY(open_new_authority(store, options->custom_storage, self));

    const char *name = NULL;
    for (size_t i = 0; i < known_as->count && self->from.holds == HOLDS_NOTHING; i++)
        TRY(party_read(&self->from, name = known_as->spellings[i]));
    if (self->from.holds == HOLDS_NOTHING || self->from.holds == HOLDS_RECORD) {
        TRY(check_store_opens(store, known_as, *options));
        TRY(check_other_spellings(&self->to, known_as, name));
    }
    return hand_over(&self->from, &self->to, name, self->options.force);
}

flashstore_status flashstore_key_move(const char *text, const flashstore_options *store_options,
                                      const flashstore_move_options *options)
{
    flashstore_move_options resolved;
    TRY(STRUCT_IN(&resolved, options));
    if (!resolved.custom_authority && (!resolved.authority || !*resolved.authority))
        return FAIL(FLASHSTORE_INVALID, "flashstore_key_move: the new authority is not named");
    mover *self = secret_allocate(sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->options = resolved;
    kept_error failure = {0};
    error_keep(&failure, store_open_with(text, store_options, move, self, NULL));
    flashstore_authority_close(&self->to.authority);
    secret_free(self, sizeof *self);
    return error_raise(&failure);
}
