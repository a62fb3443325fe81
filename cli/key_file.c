#include "key_file.h"

#include "small_file.h"
#include "tree/exclusions.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_KEY_FILE_BYTES = 1 << 20
};

flashstore_status key_file_read(const char *path, char **key)
{
    size_t size;
    TRY(small_file_read(path, MAX_KEY_FILE_BYTES, key, &size));
    /* PowerShell's > writes UTF-16. The key is ASCII, so blanking the byte order mark and the zero
     * bytes is enough to read it. */
    bool is_wide =
        size >= 2 && (memcmp(*key, "\xff\xfe", 2) == 0 || memcmp(*key, "\xfe\xff", 2) == 0);
    for (size_t i = 0; i < size; i++)
        if (!(*key)[i] || (is_wide && i < 2))
            (*key)[i] = ' ';
    return FLASHSTORE_OK;
}

void key_file_free(char *key)
{
    if (key)
        explicit_bzero(key, strlen(key));
    free(key);
}

static bool lies_in(const char *path, const char *folder)
{
    char copy[PATH_MAX], real[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const char *after_scheme = strstr(folder, "://");
    folder = after_scheme ? after_scheme + 3 : folder;
    size_t length = strlen(folder);
    return *folder == '/' && realpath(dirname(copy), real) && strncmp(real, folder, length) == 0 &&
           (real[length] == '/' || !real[length]);
}

flashstore_status key_file_write(const char *path, const char *key, const flashstore *store,
                                 bool replaces)
{
    if (lies_in(path, flashstore_storage_location(store)))
        return FAIL(FLASHSTORE_INVALID, "\"%s\" lies in the store, where its key is not safe",
                    path);
    const char *excluded = NULL;
    excluded_folders exclusions = exclusions_of_store(store);
    struct stat old;
    if (replaces && stat(path, &old) == 0 && S_ISREG(old.st_mode))
        TRY(exclusions_enclosing(&exclusions, path, &excluded));
    if (excluded)
        return FAIL(FLASHSTORE_INVALID, "cannot replace \"%s\": it is, or lies in, %s", path,
                    excluded);
    size_t length = strlen(key);
    char *line = malloc(length + 2);
    if (!line)
        return FAIL_NO_MEMORY();
    snprintf(line, length + 2, "%s\n", key);
    flashstore_status status = small_file_write(path, line, length + 1, replaces);
    key_file_free(line);
    if (status == FLASHSTORE_EXISTS)
        return FAIL(FLASHSTORE_EXISTS, "\"%s\" exists: --force replaces it", path);
    return status;
}
