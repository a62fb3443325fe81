/* What a handle remembers of the damage that its reads have met, so that its later saves do not
 * build on it. Other handles learn of it only through a repair. Thread-safe. */
#ifndef LIBFLASHSTORE_STORE_DAMAGE_H
#define LIBFLASHSTORE_STORE_DAMAGE_H

#include "libflashstore/store/store.h"

/* `pack` is where pages were lost, or NULL for damage elsewhere. */
void store_note_damage(flashstore *store, const object_id *pack);

/* Whether a new snapshot may count on the page being where `index` has it. */
bool store_has_page(flashstore *store, catalog_index *index, const page_id *id);

#endif
