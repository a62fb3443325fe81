/* The authority plug-in: the trusted home of one small record for each store. A record holds the
 * store's keys and its root, so it must stay secret. A read must never return an old one, nor one
 * that a crash could yet take back.
 *
 * Any thread may call the functions, which block. They fail with flashstore_fail(). A name is any
 * string of up to 4,200 bytes. */
#ifndef FLASHSTORE_SYS_AUTHORITY_H
#define FLASHSTORE_SYS_AUTHORITY_H

#include <flashstore/status.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FLASHSTORE_MAX_RECORD_BYTES 65536

typedef struct flashstore_authority {
    size_t struct_size;
    void *context;
    /* Copies the record into `record`, which has room for the largest, with its size and its
     * version, which is never 0. FLASHSTORE_NOT_FOUND if there is none. Needs no right to write. */
    flashstore_status (*read)(void *context, const char *name, void *record, size_t *size,
                              uint64_t *version);
    /* Atomically and durably replaces the record, if its version is still `version`, and gives it a
     * version that it never had; 0 expects no record. Otherwise FLASHSTORE_CONFLICT.
     * FLASHSTORE_OUTCOME_UNKNOWN if it may have happened or may yet happen, as after a lost reply.
     * Any other failure means that it did not. */
    flashstore_status (*swap)(void *context, const char *name, uint64_t version, const void *record,
                              size_t size);
    /* Optional: frees `context`. Called by flashstore_authority_close() alone. */
    void (*close)(void *context);
} flashstore_authority;

/* Opens a built-in authority, to wrap it; NULL is the default one. Creates nothing before the first
 * swap. A secret:// authority is a part of its store, and cannot be opened so. */
FLASHSTORE_CHECKED flashstore_status flashstore_authority_open(const char *location,
                                                               flashstore_authority *authority);

FLASHSTORE_API void flashstore_authority_close(flashstore_authority *authority);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
FLASHSTORE_WRAP(flashstore_authority_open, (const char *location, flashstore_authority *authority),
    (location, authority), FLASHSTORE_OUTPUT(authority))
#define flashstore_authority_open flashstore_authority_open_sized
/* clang-format on */
#endif

#endif
