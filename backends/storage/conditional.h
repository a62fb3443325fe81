/* Small objects that are replaced, each time only if nobody else has replaced them first. Files and
 * S3 can do that; it is no part of what a storage plug-in offers. */
#ifndef BACKENDS_STORAGE_CONDITIONAL_H
#define BACKENDS_STORAGE_CONDITIONAL_H

#include <flashstore/sys/storage.h>

#include "support/error.h"

/* Tells one content of an object from every other. Empty, it stands for no object. */
typedef struct object_tag {
    char text[256];
} object_tag;

typedef struct conditional_object {
    const char *name; /* a valid one, of at most 160 bytes */
    object_tag tag;
    uint8_t *bytes;
    size_t size;
} conditional_object;

/* The functions block, and take one call at a time. It lasts as long as its storage. */
typedef struct conditional_storage {
    void *context;
    /* Fills in the size, the tag and at most `room` bytes, which no crash can take back. The tag
     * comes empty, or as the last read left it. FLASHSTORE_NOT_FOUND if there is no such object,
     * and FLASHSTORE_DAMAGED if it is larger. */
    flashstore_status (*read)(void *context, conditional_object *object, size_t room);
    /* Durably writes bytes that the object never had, if it still has that tag. Otherwise
     * FLASHSTORE_CONFLICT, which can also come from a second copy of this very request. After any
     * failure, `*is_in_doubt` says whether the write may have happened, or may yet happen. */
    flashstore_status (*replace)(void *context, const conditional_object *object,
                                 bool *is_in_doubt);
} conditional_storage;

#endif
