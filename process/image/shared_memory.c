#include "process/image/shared_memory.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "process/image/lists.h"

#define LOCK_PATH "/run/flashstore-criu.lock"
#define LIST_NAME "shared"
#define COPY_NAME "shared-%lu"

enum {
    LOCK_WAIT_MS = 15000,
    POLL_MS = 10
};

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

/* The names of one file come one after another. */
static flashstore_status save_names(const process_tree *tree, int folder, FILE *list)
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
                status = save_name(&file, folder, list);
        }
    }
    free(found.inodes);
    closedir(names);
    return status;
}

flashstore_status shared_memory_save(const process_tree *tree, int folder)
{
    FILE *list;
    TRY(list_open(folder, LIST_NAME, true, &list));
    return list_close(list, save_names(tree, folder, list));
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

static flashstore_status remove_name(void *context, const char *line)
{
    (void)context;
    char path[PATH_MAX];
    snprintf(path, sizeof path, SHARED_FOLDER "%s", strchrnul(line, '/'));
    unlink(path);
    return FLASHSTORE_OK;
}

void shared_memory_remove(int folder)
{
    failure_keep(&(kept_failure){0}, list_visit(folder, LIST_NAME, remove_name, NULL));
}

/* The lock's file has a byte from when it is taken until its holder ends well. Links that are older
 * than that byte are from some other use of CRIU. */
static void remove_links(int lock)
{
    struct stat taken, link;
    DIR *names = fstat(lock, &taken) == 0 && taken.st_size > 0 ? opendir(SHARED_FOLDER) : NULL;
    if (!names)
        return;
    for (const struct dirent *entry; (entry = readdir(names));)
        if (strncmp(entry->d_name, CRIU_LINK, strlen(CRIU_LINK)) == 0 &&
            fstatat(dirfd(names), entry->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
            link.st_ctime >= taken.st_mtime)
            unlinkat(dirfd(names), entry->d_name, 0);
    closedir(names);
}

int shared_memory_lock(void)
{
    int lock = open(LOCK_PATH, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    for (int waited_ms = 0; lock >= 0 && waited_ms < LOCK_WAIT_MS; waited_ms += POLL_MS) {
        if (flock(lock, LOCK_EX | LOCK_NB) == 0) {
            remove_links(lock);
            if (pwrite(lock, "", 1, 0) == 1)
                return lock;
            break;
        }
        usleep(POLL_MS * 1000);
    }
    close(lock);
    return -1;
}

void shared_memory_unlock(int *lock, bool has_ended_well)
{
    if (*lock < 0)
        return;
    if (!has_ended_well)
        remove_links(*lock);
    (void)!ftruncate(*lock, 0);
    flock(*lock, LOCK_UN);
    close(*lock);
    *lock = -1;
}
