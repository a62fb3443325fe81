/* The bytes of a record's file, which docs/backends.md specifies, and its name. No I/O. */
#ifndef BACKENDS_AUTHORITY_LOCAL_RECORD_FILE_H
#define BACKENDS_AUTHORITY_LOCAL_RECORD_FILE_H

#include "backends/digest/digest.h"

enum {
    RECORD_MAX_NAME_BYTES = 4200,
    RECORD_FILE_MAX_BYTES = 72 << 10 /* room for the longest name and the largest record */
};

typedef struct named_record {
    const char *name;
    uint64_t version;
    const void *bytes;
    size_t size;
} named_record;

/* FLASHSTORE_INVALID if the name is too long. */
MUST_CHECK flashstore_status record_file_name(const char *name, char file_name[DIGEST_TEXT_BYTES]);

size_t record_file_size(const named_record *record);

/* `contents` has room for record_file_size(). */
MUST_CHECK flashstore_status record_file_encode(const named_record *record, uint8_t *contents);

/* Checks that the file at `path` is whole and is for `record->name`, and fills the rest of
 * `record`, which then points into `contents`. */
MUST_CHECK flashstore_status record_file_decode(const char *path, const uint8_t *contents,
                                                size_t size, named_record *record);

#endif
