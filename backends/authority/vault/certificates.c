#include "backends/authority/vault/certificates.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/http/text.h"

#define CERTIFICATE_START "-----BEGIN CERTIFICATE-----"

static flashstore_status append(text pem, char **bundle)
{
    if (pem.length == 0 ||
        !memmem(pem.start, pem.length, CERTIFICATE_START, strlen(CERTIFICATE_START)))
        return FLASHSTORE_OK;
    char *longer;
    if (asprintf(&longer, "%s%.*s\n", *bundle ? *bundle : "", (int)pem.length, pem.start) < 0)
        return FAIL_NO_MEMORY();
    free(*bundle);
    *bundle = longer;
    return FLASHSTORE_OK;
}

static flashstore_status append_file(const char *path, char **bundle)
{
    text_file file;
    TRY(text_file_read(path, &file));
    flashstore_status status = append(file.contents, bundle);
    text_file_free(&file);
    return status;
}

/* libcurl's own search of a folder finds only files that are named for their hash. */
static flashstore_status append_folder(const char *path, DIR *folder, char **bundle)
{
    for (struct dirent *entry; (entry = readdir(folder));) {
        char file[PATH_MAX];
        if (snprintf(file, sizeof file, "%s/%s", path, entry->d_name) < PATH_MAX &&
            append_file(file, bundle) == FLASHSTORE_NO_MEMORY)
            return FLASHSTORE_NO_MEMORY;
    }
    return FLASHSTORE_OK;
}

flashstore_status certificates_read(const char *what, const char *path, char **bundle)
{
    DIR *folder = opendir(path);
    flashstore_status status =
        folder ? append_folder(path, folder, bundle) : append_file(path, bundle);
    if (folder)
        closedir(folder);
    if (status != FLASHSTORE_OK)
        return FAIL(FLASHSTORE_INVALID, "%s: %s", what, flashstore_error_message());
    if (!*bundle)
        return FAIL(FLASHSTORE_INVALID, "%s: %s holds no certificate in PEM", what, path);
    return FLASHSTORE_OK;
}
