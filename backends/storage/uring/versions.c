#include "backends/storage/uring/versions.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/digest/digest.h"
#include "backends/folder/folder.h"
#include "backends/storage/uring/directory.h"
#include "support/array.h"
#include "support/secret.h"

#define HEX_DIGITS "0123456789abcdef"

enum {
    DIGITS = 16,
    MAX_REREADS = 1000,
    MAX_VERSION_BYTES = 1 << 20
};

/* A version's is its number. A draft's is the number that it is for, a '.' and a random one. */
typedef struct file_name {
    char text[2 * DIGITS + 2];
} file_name;

typedef struct versions {
    const directory *root;
    char name[FLASHSTORE_MAX_OBJECT_NAME_BYTES + 1]; /* the object's, and a '/' */
    int folder;
} versions;

typedef struct listed_file {
    const char *name;
    uint64_t number;
    bool is_draft;
} listed_file;

static file_name name_of_version(uint64_t number)
{
    file_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64, number);
    return name;
}

static flashstore_status check(const versions *self, const char *step, int error)
{
    return error ? fail_errno(error, "cannot %s %s/%s", step, self->root->path, self->name)
                 : FLASHSTORE_OK;
}

/* Returns false at the end, with errno set or 0. */
static bool next_file(DIR *listing, listed_file *file)
{
    for (const struct dirent *entry; errno = 0, (entry = readdir(listing));) {
        if (strspn(entry->d_name, HEX_DIGITS) != DIGITS)
            continue;
        const char *rest = entry->d_name + DIGITS;
        *file = (listed_file){entry->d_name, strtoull(entry->d_name, NULL, 16), *rest == '.'};
        if (!*rest || (file->is_draft && strspn(rest + 1, HEX_DIGITS) == DIGITS))
            return true;
    }
    return false;
}

/* Gives 0 if there is no version. */
static flashstore_status find_highest(const versions *self, uint64_t *highest)
{
    *highest = 0;
    DIR *listing = folder_list(self->folder);
    if (!listing)
        return check(self, "list", errno);
    for (listed_file file; next_file(listing, &file);)
        *highest = max_u64(*highest, file.is_draft ? 0 : file.number);
    int error = errno;
    closedir(listing);
    return check(self, "list", error);
}

/* Returns EFBIG for anything but a regular file that fits. */
static int load(const versions *self, uint64_t number, conditional_object *object, size_t room)
{
    int file = openat(self->folder, name_of_version(number).text,
                      O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0);
    if (file < 0)
        return errno == ELOOP ? EFBIG : errno;
    struct stat found;
    int error = fstat(file, &found) != 0 ? errno : 0;
    if (!error && (!S_ISREG(found.st_mode) || (uint64_t)found.st_size > room))
        error = EFBIG;
    object->size = 0;
    for (ssize_t got = 1; !error && got > 0 && object->size < (size_t)found.st_size;) {
        got = TEMP_FAILURE_RETRY(read(file, object->bytes + object->size, room - object->size));
        if (got < 0)
            error = errno;
        else
            object->size += (size_t)got;
    }
    close(file);
    return error;
}

/* The tag has the bytes' hash too, since the numbers start again in a folder that was emptied. */
static flashstore_status set_tag(conditional_object *object, uint64_t number)
{
    uint8_t digest[DIGEST_BYTES];
    TRY(digest_of(object->bytes, object->size, digest));
    char *end = stpcpy(stpcpy(object->tag.text, name_of_version(number).text), "-");
    digest_to_hex(end, digest, sizeof digest);
    return FLASHSTORE_OK;
}

/* Leaves the tag empty if there is no version. */
static flashstore_status load_highest(const versions *self, conditional_object *object, size_t room)
{
    *object->tag.text = '\0';
    int error = ENOENT;
    uint64_t number = 0;
    for (int rereads = 0; (error == ENOENT || error == ESTALE) && rereads < MAX_REREADS;
         rereads++) {
        TRY(find_highest(self, &number));
        if (number == 0)
            return FLASHSTORE_OK;
        error = load(self, number, object, room);
    }
    if (error == EFBIG || number == UINT64_MAX)
        return FAIL(FLASHSTORE_DAMAGED, "%s/%s%s is no file that flashstore wrote",
                    self->root->path, self->name, name_of_version(number).text);
    TRY(check(self, "read", error));
    return set_tag(object, number);
}

/* The version's writer may be between its link and its sync, or may have been killed there. */
static flashstore_status make_durable(const versions *self)
{
    int folder = openat(self->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
    if (folder < 0)
        return check(self, "open", errno);
    int error = folder_sync(folder);
    close(folder);
    return check(self, "sync", error == EACCES || error == EROFS ? 0 : error);
}

flashstore_status versions_read(void *context, conditional_object *object, size_t room)
{
    versions self = {.root = context};
    snprintf(self.name, sizeof self.name, "%s/", object->name);
    TRY(directory_find_folder(self.root, self.name, &self.folder));
    object_tag known = object->tag;
    flashstore_status status = load_highest(&self, object, room);
    if (status == FLASHSTORE_OK && !*object->tag.text)
        status = FAIL(FLASHSTORE_NOT_FOUND, "%s/%s is empty", self.root->path, self.name);
    if (status == FLASHSTORE_OK && strcmp(known.text, object->tag.text) != 0)
        status = make_durable(&self);
    close(self.folder);
    return status;
}

static flashstore_status write_draft(const versions *self, const file_name *draft,
                                     const conditional_object *object)
{
    int file = openat(self->folder, draft->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        return check(self, "write to", errno);
    int error = file_write_all(file, object->bytes, object->size);
    if (!error)
        error = file_sync(file);
    int close_error = file_close(file);
    return check(self, "write to", error ? error : close_error);
}

static flashstore_status fail_conflict(const versions *self)
{
    return FAIL(FLASHSTORE_CONFLICT, "%s/%s has changed", self->root->path, self->name);
}

static flashstore_status require_tag(const versions *self, const object_tag *expected)
{
    uint8_t *bytes = malloc(MAX_VERSION_BYTES);
    if (!bytes)
        return FAIL_NO_MEMORY();
    conditional_object found = {.bytes = bytes};
    flashstore_status status = load_highest(self, &found, MAX_VERSION_BYTES);
    free(bytes);
    TRY(status);
    return strcmp(found.tag.text, expected->text) == 0 ? FLASHSTORE_OK : fail_conflict(self);
}

/* The commit point. A network file system can fail a link that it has made. */
static flashstore_status publish(const versions *self, const file_name *draft, uint64_t number,
                                 bool *is_in_doubt)
{
    file_name version = name_of_version(number);
    int error = linkat(self->folder, draft->text, self->folder, version.text, 0) ? errno : 0;
    if (means_no_links(error))
        error = renameat2(self->folder, draft->text, self->folder, version.text, RENAME_NOREPLACE)
                    ? errno
                    : 0;
    if (error == EEXIST || error == ENOENT)
        return fail_conflict(self);
    if (means_no_links(error) || error == EINVAL)
        return FAIL(FLASHSTORE_UNSUPPORTED,
                    "the file system of %s has neither hard links nor an exclusive rename, so two "
                    "writers could overwrite each other: choose another folder or authority",
                    self->root->path);
    *is_in_doubt = error != ENOSPC && error != EDQUOT && error != EACCES && error != EROFS;
    TRY(check(self, "link a file in", error));
    return check(self, "sync", folder_sync(self->folder));
}

/* Deletes the drafts, or the versions, up to a number. Returns whether they are all gone. */
static bool remove_up_to(const versions *self, uint64_t number, bool drafts)
{
    DIR *listing = folder_list(self->folder);
    if (!listing)
        return false;
    bool are_gone = true;
    for (listed_file file; next_file(listing, &file);)
        if (file.is_draft == drafts && file.number <= number)
            are_gone &= unlinkat(self->folder, file.name, 0) == 0 || errno == ENOENT;
    are_gone &= errno == 0;
    closedir(listing);
    return are_gone;
}

static flashstore_status add_version(const versions *self, const conditional_object *object,
                                     bool *is_in_doubt)
{
    uint64_t number = strtoull(object->tag.text, NULL, 16) + 1, random;
    TRY(random_fill(&random, sizeof random));
    file_name draft;
    snprintf(draft.text, sizeof draft.text, "%016" PRIx64 ".%016" PRIx64, number, random);
    flashstore_status status = write_draft(self, &draft, object);
    /* A conflict also explains a failed draft, which the winner of the race may have deleted. */
    flashstore_status checked = require_tag(self, &object->tag);
    if (checked != FLASHSTORE_OK)
        status = checked;
    if (status == FLASHSTORE_OK)
        status = publish(self, &draft, number, is_in_doubt);
    if (status != FLASHSTORE_OK)
        (void)unlinkat(self->folder, draft.text, 0);
    else if (remove_up_to(self, number, true))
        remove_up_to(self, number - 1, false);
    return status;
}

flashstore_status versions_replace(void *context, const conditional_object *object,
                                   bool *is_in_doubt)
{
    *is_in_doubt = false;
    versions self = {.root = context};
    snprintf(self.name, sizeof self.name, "%s/", object->name);
    TRY(directory_make_folder(context, self.name, &self.folder));
    flashstore_status status = add_version(&self, object, is_in_doubt);
    close(self.folder);
    return status;
}
