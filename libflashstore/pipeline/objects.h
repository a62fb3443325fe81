/* Reading and writing whole tails, and listing and deleting objects. Thread-safe. */
#ifndef LIBFLASHSTORE_PIPELINE_OBJECTS_H
#define LIBFLASHSTORE_PIPELINE_OBJECTS_H

#include "format/catalog.h"
#include "format/tail.h"
#include "libflashstore/pipeline/remover.h"
#include "support/workers.h"

/* A store's storage, with what it takes to seal and open its objects. */
typedef struct sealed_storage {
    const flashstore_storage *storage;
    const keyring *keys;
    workers *workers;     /* one for each core */
    workers *readers;     /* one for each request that the storage wants in flight */
    uint64_t index_bytes; /* the most of the stored index to keep in memory */
} sealed_storage;

/* An object's authenticated body, in private memory. */
typedef struct loaded_object {
    object_name name;
    uint8_t *bytes; /* the object's last `size` bytes */
    size_t size;
    decoder body;
} loaded_object;

/* On a failure there is nothing to free, and the message names the object. */
MUST_CHECK flashstore_status object_load_copy(const sealed_storage *objects, object_kind kind,
                                              const object_reference *reference, unsigned copy,
                                              loaded_object *loaded);

/* The same, from the first copy that is good. */
MUST_CHECK flashstore_status object_load(const sealed_storage *objects, object_kind kind,
                                         const object_reference *reference, loaded_object *loaded);

/* Loads an object that was found in a listing, perhaps a stray, and gives its reference. See
 * tail_open_found(). Fails with FLASHSTORE_NOT_FOUND if the object is gone or is another
 * store's. */
MUST_CHECK flashstore_status object_load_found(const sealed_storage *objects,
                                               const listed_object *found,
                                               object_reference *reference, loaded_object *loaded);

/* The same, but an object that claims a longer tail is FLASHSTORE_DAMAGED, and is not read. */
MUST_CHECK flashstore_status object_load_found_within(const sealed_storage *objects,
                                                      const listed_object *found,
                                                      uint64_t most_tail_bytes,
                                                      object_reference *reference,
                                                      loaded_object *loaded);

/* Loads a pack that a listing found, and gives the summary that a catalog would have. */
MUST_CHECK flashstore_status pack_summary_load(const sealed_storage *objects,
                                               const listed_object *found, pack_summary *summary);

/* Reads an object's trailer, without authenticating it. */
MUST_CHECK flashstore_status object_read_trailer(const flashstore_storage *storage,
                                                 const listed_object *object, trailer *end);

/* Adds the objects of every kind but the index's. */
MUST_CHECK flashstore_status objects_list(const flashstore_storage *storage, object_list *list);

MUST_CHECK flashstore_status objects_list_with_index(const flashstore_storage *storage,
                                                     object_list *list);

/* Deletes the first `count` of `objects`, many at a time. It goes on after a failure. */
MUST_CHECK flashstore_status objects_remove(const flashstore_storage *storage,
                                            const listed_object *objects, size_t count);

/* Wipes the body and frees it. */
void loaded_object_free(loaded_object *loaded);

/* Seals the `body` of an object with no data, frees it, and makes every copy durable. On a failure
 * it removes them again. */
MUST_CHECK flashstore_status object_put(const sealed_storage *objects, object_kind kind,
                                        uint64_t sequence, encoder *body,
                                        object_reference *reference);

/* The same for an index object, whose sealed blocks are `data`. */
MUST_CHECK flashstore_status index_object_put(const sealed_storage *objects, uint64_t sequence,
                                              const void *data, size_t data_bytes, encoder *body,
                                              object_reference *reference);

/* The same for a catalog segment. `list` must already have the segment's changes. If `list` is
 * blank, the segment's name says so. */
MUST_CHECK flashstore_status catalog_put(const sealed_storage *objects, const catalog *list,
                                         uint64_t sequence, encoder *body,
                                         object_reference *reference);

/* Whether a stray failed to load because it is damaged, gone, or under an unknown key. A failure to
 * reach it does not count. */
static inline bool is_unusable(flashstore_status status)
{
    return status == FLASHSTORE_DAMAGED || status == FLASHSTORE_NOT_FOUND ||
           status == FLASHSTORE_NO_KEY;
}

/* Whether the object may have been left by a store's creator that lost a race or was killed. */
bool object_is_claim(const listed_object *object);

#endif
