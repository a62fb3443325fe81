/* A profile in AWS's shared files, ~/.aws/config and ~/.aws/credentials. */
#ifndef BACKENDS_STORAGE_S3_PROFILE_H
#define BACKENDS_STORAGE_S3_PROFILE_H

#include <limits.h>

#include "backends/http/text.h"

/* A path is empty if there is no telling where that file is. */
typedef struct profile_place {
    char name[256];
    char config_path[PATH_MAX];
    char credentials_path[PATH_MAX];
} profile_place;

typedef struct profile {
    const profile_place *place;
    text_file config;
    text_file credentials;
} profile;

/* With an empty `name`, the profile is $AWS_DEFAULT_PROFILE, $AWS_PROFILE or "default". */
MUST_CHECK flashstore_status profile_locate(const char *name, profile_place *place);

/* A missing file is empty, but only the default profile may be in neither. Free `loaded` after a
 * failure too. */
MUST_CHECK flashstore_status profile_load(const profile_place *place, profile *loaded);

/* The same, whether or not the profile is there. */
MUST_CHECK flashstore_status profile_read_files(const profile_place *place, profile *loaded);
void profile_free(profile *loaded);

/* Even with an empty value. */
bool profile_has(const profile *loaded, const char *key);

/* These give an empty text for what is not set. "s3.addressing_style" is the line that is indented
 * under "s3 =". The credentials file wins. */
text profile_find(const profile *loaded, const char *key);

/* The variable if that is set, and otherwise the key. */
text profile_setting(const profile *loaded, const char *variable, const char *key);

/* Looks in the [services] section that the profile names. */
text profile_find_in_services(const profile *loaded, const char *key);

/* Makes a path of it, with the home folder for a leading "~". */
MUST_CHECK flashstore_status path_from_setting(char path[PATH_MAX], text setting, const char *what);

#endif
