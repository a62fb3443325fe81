#include "libflashstore/store/damage.h"

#include <stdlib.h>

#include "libflashstore/store/internal.h"
#include "libflashstore/store/receipts.h"
#include "libflashstore/store/root.h"

void store_suspect(flashstore *store, const object_id *id)
{
    kept_error before;
    error_message_save(&before);
    pthread_mutex_lock(&store->notes->lock);
    if (!id_set_has(&store->notes->suspects, id)) {
        store->notes->suspects_everything |=
            id_set_add(&store->notes->suspects, id) != FLASHSTORE_OK;
        store->notes->damage_count++;
    }
    pthread_mutex_unlock(&store->notes->lock);
    error_message_restore(&before);
}

bool store_suspects(flashstore *store, const object_id *id)
{
    if (store->notes->damage_count == 0)
        return false;
    pthread_mutex_lock(&store->notes->lock);
    bool found = store->notes->suspects_everything || id_set_has(&store->notes->suspects, id);
    pthread_mutex_unlock(&store->notes->lock);
    return found;
}

flashstore_status store_read_notes(flashstore *store, note_list *notes)
{
    TRY(notes_list(&store->storage, notes));
    receipts_remember_newest(store, notes);
    bool has_queue = false;
    for (size_t i = 0; i < notes->count; i++) {
        has_queue |= notes->items[i].kind == NOTE_TURN;
        if (notes->items[i].kind == NOTE_DAMAGE)
            store_suspect(store, &notes->items[i].id);
    }
    store->notes->has_seen_queue = has_queue;
    return FLASHSTORE_OK;
}

flashstore_status store_refresh_notes(flashstore *store)
{
    note_list notes = {0};
    flashstore_status status = store_read_notes(store, &notes);
    free(notes.items);
    return status;
}

void store_record_damage(flashstore *store, const object_id *id)
{
    kept_error before;
    error_message_save(&before);
    /* Reading the notes first keeps a restarting job from leaving the same note each time. */
    if (store->notes->damage_count == 0)
        IGNORE(store_refresh_notes(store));
    if (!store_suspects(store, id))
        note_put(&store->storage, &(note){.kind = NOTE_DAMAGE, .id = *id});
    store_suspect(store, id);
    error_message_restore(&before);
}

void store_record_damage_unless_dropped(flashstore *store, object_kind kind, const object_id *id)
{
    if (!store_has_dropped(store, kind, id))
        store_record_damage(store, id);
}

uint64_t store_damage_count(const flashstore *store)
{
    return store->notes->damage_count;
}
