/* The built-in S3 storage, for a program that gets its credentials by itself. Any other just gives
 * flashstore_open() an s3:// URL. */
#ifndef FLASHSTORE_SYS_S3_H
#define FLASHSTORE_SYS_S3_H

#include <flashstore/sys/storage.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The strings end with a zero byte. */
typedef struct flashstore_s3_credentials {
    size_t struct_size;
    int64_t expires_at; /* in seconds since 1970; 0 if they last */
    char access_key_id[256];
    char secret_access_key[256];
    char session_token[16384]; /* may be empty */
} flashstore_s3_credentials;

/* Fills `credentials`, which are blank, or fails through flashstore_fail(). Called before the first
 * request, shortly before they expire, and when the server refuses them: on a thread of the
 * library's, never twice at once. Requests wait for it, so it must not use the same storage. */
typedef flashstore_status flashstore_s3_refresh_fn(void *context,
                                                   flashstore_s3_credentials *credentials);

typedef struct flashstore_s3_options {
    size_t struct_size;
    flashstore_s3_refresh_fn *refresh; /* replaces every other source of credentials */
    void *context;
} flashstore_s3_options;

/* flashstore_storage_open() for an s3:// URL; `options` may be NULL. Give the storage to
 * flashstore_open() as `custom_storage`, with "s3://BUCKET/PREFIX" as the location, and close it
 * after the store. */
FLASHSTORE_CHECKED flashstore_status flashstore_s3_open(const char *url,
                                                        const flashstore_s3_options *options,
                                                        flashstore_storage *storage);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
FLASHSTORE_WRAP(flashstore_s3_open,
    (const char *url, const flashstore_s3_options *options, flashstore_storage *storage),
    (url, options, storage), FLASHSTORE_INPUT(flashstore_s3_options, options)
    FLASHSTORE_OUTPUT(storage))
#define flashstore_s3_open flashstore_s3_open_sized
/* clang-format on */
#endif

#endif
