#include "tree/exclusions.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static void exclude(excluded_folders *exclusions, const char *location, const char *description)
{
    struct stat status;
    if (!location || *location != '/' || stat(location, &status) != 0)
        return;
    exclusions->folders[exclusions->count].description = description;
    exclusions->folders[exclusions->count].device = status.st_dev;
    exclusions->folders[exclusions->count].inode = status.st_ino;
    exclusions->count++;
}

static const char *without_scheme(const char *location, const char *scheme)
{
    return location && strncmp(location, scheme, strlen(scheme)) == 0 ? location + strlen(scheme)
                                                                      : location;
}

excluded_folders exclusions_of_store(const flashstore *store)
{
    excluded_folders exclusions = {0};
    exclude(&exclusions, without_scheme(flashstore_storage_location(store), "rocksdb://"),
            "the store itself");
    const char *authority = flashstore_authority_location(store);
    const char *path = without_scheme(authority, "secret://");
    exclude(&exclusions, path,
            path == authority ? "the authority's folder, which holds the keys"
                              : "the secret that wraps the store's keys");
    return exclusions;
}

const char *exclusions_match(const excluded_folders *exclusions, const struct stat *status)
{
    for (size_t i = 0; i < exclusions->count; i++)
        if (exclusions->folders[i].device == status->st_dev &&
            exclusions->folders[i].inode == status->st_ino)
            return exclusions->folders[i].description;
    return NULL;
}

flashstore_status exclusions_enclosing(const excluded_folders *exclusions, const char *path,
                                       const char **description)
{
    *description = NULL;
    char real[PATH_MAX];
    if (!realpath(path, real))
        return fail_system(errno, "cannot resolve %s", path);

    /* Folders are compared by inode, since one folder may be mounted in several places. */
    for (char *end = real + strlen(real); end && end > real && !*description;
         end = strrchr(real, '/')) {
        *end = '\0';
        struct stat status;
        if (stat(real, &status) == 0)
            *description = exclusions_match(exclusions, &status);
    }
    return FLASHSTORE_OK;
}
