#include "process/image/shared_memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "process/image/lists.h"
#include "process/random.h"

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

/* As one of CRIU's links, it is cleared away if this supervisor is killed. */
static void name_staged(const shared_staging *self, const char *path, size_t length,
                        char staged[PATH_MAX])
{
    snprintf(staged, PATH_MAX, SHARED_FOLDER "/" CRIU_LINK "flashstore-%016" PRIx64,
             XXH3_64bits_withSeed(path, length, self->token));
}

/* Takes a line of the list. CRIU itself opens and removes its links, so those keep their names. */
static void find_paths(const shared_staging *self, const char *line, char path[PATH_MAX],
                       char staged[PATH_MAX])
{
    const char *name = strchrnul(line, '/');
    snprintf(path, PATH_MAX, SHARED_FOLDER "%s", name);
    if (strncmp(name, "/" CRIU_LINK, strlen("/" CRIU_LINK)) == 0)
        memcpy(staged, path, PATH_MAX);
    else
        name_staged(self, path, strlen(path), staged);
}

typedef struct stager {
    const shared_staging *staging;
    unsigned long last_inode;
    char last_path[PATH_MAX];
} stager;

static flashstore_status stage_name(void *context, const char *line)
{
    stager *self = context;
    unsigned long inode;
    unsigned mode, user, group;
    int name = 0;
    if (sscanf(line, "%lu %o %u %u /%n", &inode, &mode, &user, &group, &name) != 4 || name == 0 ||
        strchr(line + name, '/'))
        return FAIL(FLASHSTORE_UNSUPPORTED, "its list of shared memory cannot be read");
    char path[PATH_MAX], staged[PATH_MAX], copy[32];
    find_paths(self->staging, line, path, staged);
    struct stat present;
    if (lstat(path, &present) == 0 && S_ISDIR(present.st_mode))
        return FAIL(FLASHSTORE_CONFLICT, "cannot put %s back, since that is now a folder", path);
    snprintf(copy, sizeof copy, COPY_NAME, inode);
    unlink(staged);
    bool is_made;
    if (inode == self->last_inode) {
        is_made = link(self->last_path, staged) == 0;
    } else {
        int file = open(staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        is_made = file >= 0 && fchown(file, user, group) == 0 && fchmod(file, mode) == 0;
        is_made &= copy_file(openat(self->staging->folder, copy, O_RDONLY | O_CLOEXEC), file);
    }
    self->last_inode = inode;
    memcpy(self->last_path, staged, sizeof staged);
    return is_made ? FLASHSTORE_OK : FAIL(FLASHSTORE_IO, "cannot put %s back: %m", path);
}

flashstore_status shared_memory_stage(shared_staging *self, int folder)
{
    TRY(random_draw(&self->token));
    self->folder = folder;
    self->token |= 1;
    return list_visit(folder, LIST_NAME, stage_name, &(stager){.staging = self});
}

bool shared_memory_find_staged(const shared_staging *self, const char *path, size_t length,
                               char staged[PATH_MAX])
{
    if (length < sizeof SHARED_FOLDER || memcmp(path, SHARED_FOLDER "/", sizeof SHARED_FOLDER) != 0)
        return false;
    name_staged(self, path, length, staged);
    return access(staged, F_OK) == 0;
}

static flashstore_status place_name(void *context, const char *line)
{
    char path[PATH_MAX], staged[PATH_MAX];
    find_paths(context, line, path, staged);
    if (strcmp(staged, path) != 0 && rename(staged, path) != 0)
        return FAIL(FLASHSTORE_IO, "cannot put %s back: %m", path);
    return FLASHSTORE_OK;
}

flashstore_status shared_memory_place(shared_staging *self)
{
    TRY(list_visit(self->folder, LIST_NAME, place_name, self));
    self->token = 0;
    return FLASHSTORE_OK;
}

static flashstore_status discard_name(void *context, const char *line)
{
    char path[PATH_MAX], staged[PATH_MAX];
    find_paths(context, line, path, staged);
    unlink(staged);
    return FLASHSTORE_OK;
}

void shared_memory_discard(shared_staging *self)
{
    if (self->token)
        failure_keep(&(kept_failure){0}, list_visit(self->folder, LIST_NAME, discard_name, self));
    self->token = 0;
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
