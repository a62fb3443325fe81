/* The certificate authorities that a user names. */
#ifndef BACKENDS_AUTHORITY_VAULT_CERTIFICATES_H
#define BACKENDS_AUTHORITY_VAULT_CERTIFICATES_H

#include "support/error.h"

/* Appends the PEM in a file, or in all the files of a folder, to `*bundle`, which is NULL or from
 * malloc(). Refuses a path with no certificate. `what` names the setting. */
MUST_CHECK flashstore_status certificates_read(const char *what, const char *path, char **bundle);

#endif
