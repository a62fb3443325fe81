#include "process/image/shared_memory.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "process/image/lists.h"

#define LIST_NAME "shared"
#define COPY_NAME "shared-%lu"

typedef struct finder {
    dev_t device;
    ino_t *inodes;
    size_t count;
} finder;

typedef struct shared_file {
    char path[sizeof SHARED_FOLDER + NAME_MAX + 1];
    const char *name;
    struct stat status;
} shared_file;

typedef flashstore_status shared_file_function(const shared_file *file, int folder, FILE *list);

static flashstore_status note_mapping(void *context, const mapped_file *file)
{
    finder *self = context;
    if (!file->is_shared_for_writing || file->device != self->device)
        return FLASHSTORE_OK;
    ino_t *inodes = reallocarray(self->inodes, self->count + 1, sizeof *inodes);
    if (!inodes)
        return FAIL_NO_MEMORY();
    self->inodes = inodes;
    inodes[self->count++] = file->inode;
    return FLASHSTORE_OK;
}

/* The names of one file come one after another. */
static flashstore_status visit_names(const process_tree *tree, shared_file_function *visit,
                                     int folder, FILE *list)
{
    struct stat root;
    DIR *names = stat(SHARED_FOLDER, &root) == 0 ? opendir(SHARED_FOLDER) : NULL;
    if (!names)
        return FLASHSTORE_OK;
    finder found = {.device = root.st_dev};
    flashstore_status status = mapped_files_visit(tree, note_mapping, &found);
    for (size_t i = 0; i < found.count && status == FLASHSTORE_OK; i++) {
        size_t first = 0;
        while (found.inodes[first] != found.inodes[i])
            first++;
        rewinddir(names);
        for (const struct dirent *entry;
             first == i && status == FLASHSTORE_OK && (entry = readdir(names));) {
            shared_file file = {.name = entry->d_name};
            snprintf(file.path, sizeof file.path, SHARED_FOLDER "/%s", file.name);
            if (entry->d_ino == found.inodes[i] && lstat(file.path, &file.status) == 0)
                status = visit(&file, folder, list);
        }
    }
    free(found.inodes);
    closedir(names);
    return status;
}

/* Closes both. */
static bool copy_file(int from, int to)
{
    ssize_t sent = from >= 0 && to >= 0 ? 1 : -1;
    while (sent > 0)
        sent = sendfile(to, from, NULL, 1 << 30);
    if (from >= 0)
        close(from);
    if (to >= 0)
        close(to);
    return sent == 0;
}

static flashstore_status save_name(const shared_file *file, int folder, FILE *list)
{
    if (strchr(file->name, '\n'))
        return FAIL(FLASHSTORE_UNSUPPORTED, "%s has a line break in its name", file->path);
    const struct stat *status = &file->status;
    fprintf(list, "%lu %o %u %u /%s\n", status->st_ino, status->st_mode & ALLPERMS, status->st_uid,
            status->st_gid, file->name);
    char copy[32];
    snprintf(copy, sizeof copy, COPY_NAME, status->st_ino);
    if (faccessat(folder, copy, F_OK, 0) != 0 &&
        !copy_file(open(file->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC),
                   openat(folder, copy, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)))
        return FAIL(FLASHSTORE_IO, "cannot copy %s: %m", file->path);
    return FLASHSTORE_OK;
}

flashstore_status shared_memory_save(const process_tree *tree, int folder)
{
    FILE *list;
    TRY(list_open(folder, LIST_NAME, true, &list));
    return list_close(list, visit_names(tree, save_name, folder, list));
}

static flashstore_status remove_link(const shared_file *file, int folder, FILE *list)
{
    (void)folder;
    (void)list;
    if (strncmp(file->name, CRIU_LINK, strlen(CRIU_LINK)) == 0)
        unlink(file->path);
    return FLASHSTORE_OK;
}

void shared_memory_tidy(const process_tree *tree)
{
    visit_names(tree, remove_link, -1, NULL);
}

typedef struct restorer {
    int folder;
    unsigned long last_inode;
    char last_path[PATH_MAX];
} restorer;

static flashstore_status restore_name(void *context, const char *line)
{
    restorer *self = context;
    unsigned long inode;
    unsigned mode, user, group;
    int name = 0;
    if (sscanf(line, "%lu %o %u %u /%n", &inode, &mode, &user, &group, &name) != 4 || name == 0 ||
        strchr(line + name, '/'))
        return FAIL(FLASHSTORE_UNSUPPORTED, "its list of shared memory cannot be read");
    char path[PATH_MAX], copy[32];
    snprintf(path, sizeof path, SHARED_FOLDER "/%s", line + name);
    snprintf(copy, sizeof copy, COPY_NAME, inode);
    unlink(path);
    bool is_restored;
    if (inode == self->last_inode) {
        is_restored = link(self->last_path, path) == 0;
    } else {
        int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        is_restored = file >= 0 && fchown(file, user, group) == 0 && fchmod(file, mode) == 0;
        is_restored &= copy_file(openat(self->folder, copy, O_RDONLY | O_CLOEXEC), file);
    }
    self->last_inode = inode;
    memcpy(self->last_path, path, sizeof path);
    return is_restored ? FLASHSTORE_OK : FAIL(FLASHSTORE_IO, "cannot put %s back: %m", path);
}

flashstore_status shared_memory_restore(int folder)
{
    return list_visit(folder, LIST_NAME, restore_name, &(restorer){.folder = folder});
}
