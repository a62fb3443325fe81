/* The secret that secret:///PATH or secret://VARIABLE names. No message quotes it, not even if it
 * was typed in place of its name. */
#ifndef BACKENDS_AUTHORITY_SECRET_SECRET_SOURCE_H
#define BACKENDS_AUTHORITY_SECRET_SECRET_SOURCE_H

#include "backends/digest/digest.h"

#define SECRET_SCHEME "secret://"

bool secret_is_url(const char *location);

/* Gives, from malloc(), what follows the scheme: a variable's name, or a path that starts with '/',
 * '.' or '~'. */
MUST_CHECK flashstore_status secret_url_parse(const char *location, char **source);

static inline bool secret_source_is_file(const char *source)
{
    return *source == '/' || *source == '.' || *source == '~';
}

/* Gives the secret's SHA-256. `source` is a variable's name or an absolute path. The file may have
 * any mode and owner, and be behind links. FLASHSTORE_NO_KEY if there is no secret, and
 * FLASHSTORE_INVALID if it is plainly not random. */
MUST_CHECK flashstore_status secret_source_read(const char *source, uint8_t hash[DIGEST_BYTES]);

#endif
