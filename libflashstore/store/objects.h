/* Reading and writing whole tails by reference. Thread-safe. */
#ifndef LIBFLASHSTORE_STORE_OBJECTS_H
#define LIBFLASHSTORE_STORE_OBJECTS_H

#include "libflashstore/pipeline/transfer.h"
#include "libflashstore/store/store.h"

/* An object's authenticated body, in private memory. */
typedef struct loaded_object {
    object_name name;
    uint8_t *bytes;
    size_t size;
    decoder body;
} loaded_object;

/* On a failure there is nothing to free, and the message names the object. */
MUST_CHECK flashstore_status object_load_copy(const flashstore *store, object_kind kind,
                                              const object_reference *reference, unsigned copy,
                                              loaded_object *loaded);

/* The same, from the first copy that is good. */
MUST_CHECK flashstore_status object_load(const flashstore *store, object_kind kind,
                                         const object_reference *reference, loaded_object *loaded);

/* Wipes it too. */
void loaded_object_free(loaded_object *loaded);

/* Seals a manifest's or a catalog's `body`, frees it, and makes every copy durable. On a failure it
 * removes them again. */
MUST_CHECK flashstore_status object_store(const flashstore *store, object_kind kind,
                                          uint64_t sequence, encoder *body,
                                          object_reference *reference);

#endif
