/* Folders wait their turn by name, so that deep nesting costs neither descriptors nor stack. */
#include "backends/storage/uring/operations.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/folder/folder.h"
#include "backends/storage/request.h"
#include "backends/storage/uring/hidden_files.h"
#include "support/array.h"

/* An object's name, or a folder's with a last '/'. The directory's own is empty. */
typedef struct entry_name {
    char text[FLASHSTORE_MAX_OBJECT_NAME_BYTES + 2];
} entry_name;

typedef struct listing {
    const directory *root;
    flashstore_request *request;
    const char *prefix;
    size_t prefix_bytes;
    entry_name *folders;
    size_t folder_count;
    size_t folder_capacity;
} listing;

static flashstore_status fail_listing(const listing *list, const char *name, int error)
{
    return fail_errno(error, "cannot list %s/%s", list->root->path, name);
}

static flashstore_status add_folder(listing *list, const entry_name *name)
{
    TRY(ARRAY_RESERVE(list->folders, list->folder_capacity, list->folder_count + 1));
    list->folders[list->folder_count++] = *name;
    return FLASHSTORE_OK;
}

static flashstore_status visit(listing *list, int folder, const entry_name *folder_name,
                               const char *file_name)
{
    if (hidden_file_delete_if_idle(folder, file_name, ABANDONED_AFTER_SECONDS))
        return FLASHSTORE_OK;
    entry_name name = {0};
    size_t length = strlen(folder_name->text) + strlen(file_name);
    if (length > FLASHSTORE_MAX_OBJECT_NAME_BYTES)
        return FLASHSTORE_OK;
    stpcpy(stpcpy(name.text, folder_name->text), file_name);
    bool matches = strncmp(name.text, list->prefix, list->prefix_bytes) == 0;
    bool leads_there = strncmp(name.text, list->prefix, length) == 0 && list->prefix[length] == '/';
    if ((!matches && !leads_there) || !object_name_is_valid(name.text))
        return FLASHSTORE_OK;

    struct stat found;
    if (fstatat(folder, file_name, &found, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT || errno == ESTALE ? FLASHSTORE_OK
                                                  : fail_listing(list, name.text, errno);
    if (S_ISDIR(found.st_mode)) {
        name.text[length] = '/';
        return add_folder(list, &name);
    }
    if (S_ISREG(found.st_mode) && matches)
        list->request->found(list->request, name.text, (uint64_t)found.st_size);
    return FLASHSTORE_OK;
}

static flashstore_status visit_entries(listing *list, DIR *entries, const entry_name *name)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(entries);
        if (!entry)
            return errno ? fail_listing(list, name->text, errno) : FLASHSTORE_OK;
        TRY(visit(list, dirfd(entries), name, entry->d_name));
    }
}

static flashstore_status list_folder(listing *list, entry_name name)
{
    int found;
    flashstore_status status = directory_find_folder(list->root, name.text, &found);
    if (status == FLASHSTORE_NOT_FOUND || status == FLASHSTORE_DAMAGED)
        return FLASHSTORE_OK;
    TRY(status);
    DIR *entries = folder_list(found);
    int error = errno;
    close(found);
    if (!entries)
        return error == ENOENT ? FLASHSTORE_OK : fail_listing(list, name.text, error);
    status = visit_entries(list, entries, &name);
    closedir(entries);
    return status;
}

flashstore_status file_list(const directory *root, flashstore_request *request)
{
    listing list = {.root = root, .request = request, .prefix = request->name ? request->name : ""};
    list.prefix_bytes = strlen(list.prefix);
    flashstore_status status = list_folder(&list, (entry_name){0});
    while (status == FLASHSTORE_OK && list.folder_count > 0)
        status = list_folder(&list, list.folders[--list.folder_count]);
    free(list.folders);
    return status;
}
