#include "backends/storage/uring/hidden_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "backends/folder/folder.h"
#include "support/secret.h"

#define PREFIX ".flashstore-"

enum {
    PREFIX_BYTES = sizeof PREFIX - 1,
    DIGITS = 16
};

flashstore_status hidden_name_draw(hidden_name *name)
{
    uint64_t random;
    TRY(random_fill(&random, sizeof random));
    snprintf(name->text, sizeof name->text, PREFIX "%016" PRIx64, random);
    return FLASHSTORE_OK;
}

bool hidden_name_is_valid(const char *name)
{
    return strncmp(name, PREFIX, PREFIX_BYTES) == 0 &&
           strspn(name + PREFIX_BYTES, "0123456789abcdef") == DIGITS &&
           !name[PREFIX_BYTES + DIGITS];
}

bool hidden_file_delete_if_idle(int folder, const char *name, int seconds)
{
    struct stat found;
    return hidden_name_is_valid(name) && fstatat(folder, name, &found, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(found.st_mode) && found.st_mtime < time(NULL) - seconds &&
           unlinkat(folder, name, 0) == 0;
}

bool hidden_files_delete_idle(int folder, int seconds)
{
    DIR *entries = folder_list(folder);
    if (!entries)
        return false;
    bool has_deleted = false;
    for (const struct dirent *entry; (entry = readdir(entries));)
        has_deleted |= hidden_file_delete_if_idle(folder, entry->d_name, seconds);
    closedir(entries);
    return has_deleted;
}
