#include "backends/storage/uring/spares.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/storage/uring/transfer.h"
#include "support/array.h"
#include "support/clock.h"
#include "support/thread.h"
#include "support/workers.h"

enum {
    MAX_DELETING_THREADS = 16,
    RELIST_MS = 100 /* another process may have left spares */
};

/* A spare has a hidden file's name without the dot, and gets the dot when a put takes it. */
static const char *waiting_name(const hidden_name *name)
{
    return name->text + 1;
}

static int open_root(const char *path)
{
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int open_folder(const char *path, bool creates)
{
    int root = open_root(path);
    if (root < 0)
        return -1;
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int folder = openat(root, SPARES_FOLDER, flags, 0);
    if (folder < 0 && creates && (mkdirat(root, SPARES_FOLDER, 0777) == 0 || errno == EEXIST))
        folder = openat(root, SPARES_FOLDER, flags, 0);
    close(root);
    return folder;
}

static DIR *list_folder(const char *path)
{
    int folder = open_folder(path, false);
    DIR *entries = folder < 0 ? NULL : fdopendir(folder);
    if (folder >= 0 && !entries)
        close(folder);
    return entries;
}

/* Writing over a file with a second link would change somebody's backup. */
static bool may_overwrite(const struct stat *file)
{
    return S_ISREG(file->st_mode) && file->st_nlink == 1 && file->st_uid == geteuid() &&
           file->st_size >= MIN_SPARE_BYTES;
}

void spares_init(spares *self, const char *path)
{
    *self = (spares){.path = path, .process = getpid()};
    pthread_mutex_init(&self->lock, NULL);
}

void spares_free(spares *self)
{
    if (self->has_used_folder && self->process == getpid())
        spares_delete_all(self);
    pthread_mutex_destroy(&self->lock);
    free(self->names);
}

/* Takes the file's size from what is wanted, if it can be a spare. */
static bool is_wanted(spares *self, int folder, const char *name)
{
    struct stat found;
    pthread_mutex_lock(&self->lock);
    bool wants = self->wanted_bytes >= MIN_SPARE_BYTES &&
                 fstatat(folder, name, &found, AT_SYMLINK_NOFOLLOW) == 0 && may_overwrite(&found) &&
                 (uint64_t)found.st_size <= self->wanted_bytes;
    if (wants)
        self->wanted_bytes -= (uint64_t)found.st_size;
    pthread_mutex_unlock(&self->lock);
    return wants;
}

bool spares_keep(spares *self, int folder, const char *name)
{
    hidden_name kept;
    if (!is_wanted(self, folder, name) || hidden_name_draw(&kept) != FLASHSTORE_OK)
        return false;
    int home = open_folder(self->path, true);
    if (home < 0)
        return false;
    bool has_moved = renameat(folder, name, home, waiting_name(&kept)) == 0;
    close(home);
    pthread_mutex_lock(&self->lock);
    /* The next put lists the folder. */
    self->count = self->listed_ms = 0;
    self->has_used_folder = true;
    pthread_mutex_unlock(&self->lock);
    return has_moved;
}

/* Whether the entry is a spare, waiting or taken. Gives the name that it has once it is taken. */
static bool is_spare(const char *entry, hidden_name *name)
{
    int length = snprintf(name->text, sizeof name->text, ".%s", entry + (*entry == '.'));
    return (size_t)length < sizeof name->text && hidden_name_is_valid(name->text);
}

/* Hold the lock. */
static void find_spares(spares *self)
{
    self->listed_ms = clock_now_ms();
    DIR *entries = list_folder(self->path);
    if (!entries)
        return;
    self->has_used_folder = true;
    hidden_name name;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (*entry->d_name != '.' && is_spare(entry->d_name, &name) &&
            ARRAY_RESERVE(self->names, self->capacity, self->count + 1) == FLASHSTORE_OK)
            self->names[self->count++] = name;
    closedir(entries);
}

static bool next_name(spares *self, bool may_list, hidden_name *name)
{
    pthread_mutex_lock(&self->lock);
    if (may_list && self->count == 0 && clock_now_ms() >= self->listed_ms + RELIST_MS)
        find_spares(self);
    bool has_one = self->count > 0;
    if (has_one)
        *name = self->names[--self->count];
    pthread_mutex_unlock(&self->lock);
    return has_one;
}

/* A program that copies the store may still be reading the file under its old name. The kernel
 * grants this lease only if nobody else has the file open. It signals whoever holds one at the next
 * opening, and SIGURG, unlike SIGIO, does not end the process. */
static bool is_open_only_here(int file)
{
    return fcntl(file, F_SETSIG, SIGURG) == 0 && fcntl(file, F_SETLEASE, F_WRLCK) == 0 &&
           fcntl(file, F_SETLEASE, F_UNLCK) == 0;
}

/* Of two puts that rename one spare, only one succeeds. The folder is not trusted, so the file is
 * checked before it is opened, and again after. */
static bool claim(spare_file *spare, struct stat *found)
{
    const char *name = spare->name.text;
    if (renameat(spare->folder, waiting_name(&spare->name), spare->folder, name) != 0)
        return false;
    spare->file =
        fstatat(spare->folder, name, found, AT_SYMLINK_NOFOLLOW) == 0 && may_overwrite(found)
            ? openat(spare->folder, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
                     0)
            : -1;
    if (spare->file >= 0 && fstat(spare->file, found) == 0 && may_overwrite(found) &&
        is_open_only_here(spare->file))
        return true;
    if (spare->file >= 0)
        close(spare->file);
    (void)unlinkat(spare->folder, name, 0);
    return false;
}

/* A put that is larger than its spare deletes others, so that it adds nothing to the peak. */
static void make_room(spares *self, int folder, uint64_t bytes)
{
    struct stat found;
    for (hidden_name name; bytes >= MIN_SPARE_BYTES && next_name(self, false, &name);)
        if (fstatat(folder, waiting_name(&name), &found, AT_SYMLINK_NOFOLLOW) == 0 &&
            unlinkat(folder, waiting_name(&name), 0) == 0)
            bytes -= min_u64(bytes, (uint64_t)found.st_size);
}

bool spares_take(spares *self, int folder, uint64_t size, spare_file *taken)
{
    if (size < MIN_SPARE_BYTES || !is_on_tmpfs(folder) || !next_name(self, true, &taken->name) ||
        (taken->folder = open_folder(self->path, false)) < 0)
        return false;
    do {
        struct stat found;
        if (claim(taken, &found)) {
            taken->size = (uint64_t)found.st_size;
            make_room(self, taken->folder, size - min_u64(size, taken->size));
            return true;
        }
    } while (next_name(self, false, &taken->name));
    close(taken->folder);
    return false;
}

/* Leaves waiting spares of at most `most_bytes`, and returns how many bytes they have. Of those
 * that a put has taken, it deletes the ones that were last written before `abandoned_before`. */
static uint64_t trim(const spares *self, uint64_t most_bytes, time_t abandoned_before)
{
    DIR *entries = list_folder(self->path);
    if (!entries)
        return 0;
    uint64_t bytes = 0;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        struct stat found;
        if (!is_spare(entry->d_name, &(hidden_name){0}) ||
            fstatat(dirfd(entries), entry->d_name, &found, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        bool is_taken = *entry->d_name == '.';
        if (is_taken ? found.st_ctime < abandoned_before
                     : bytes + (uint64_t)found.st_size > most_bytes)
            (void)unlinkat(dirfd(entries), entry->d_name, 0);
        else if (!is_taken)
            bytes += (uint64_t)found.st_size;
    }
    closedir(entries);
    return bytes;
}

static void set_wanted(spares *self, uint64_t bytes)
{
    pthread_mutex_lock(&self->lock);
    self->wanted_bytes = bytes;
    pthread_mutex_unlock(&self->lock);
}

void spares_start_keeping(spares *self, uint64_t bytes)
{
    set_wanted(self, bytes - trim(self, bytes, time(NULL) - ABANDONED_AFTER_SECONDS));
}

void spares_stop_keeping(spares *self)
{
    set_wanted(self, 0);
}

void spares_give_way(const spares *self)
{
    trim(self, 0, time(NULL) - ABANDONED_ON_A_FULL_DISK_AFTER_SECONDS);
}

static flashstore_status delete_some(void *self, size_t step, uint32_t worker)
{
    (void)step, (void)worker;
    trim(self, 0, INT64_MAX);
    return FLASHSTORE_OK;
}

void spares_delete_all(const spares *self)
{
    int folder = open_folder(self->path, false);
    if (folder < 0)
        return;
    close(folder);
    /* Freeing a file's pages takes long, but its name goes first. So threads that each go through
     * the whole folder share the work. */
    kept_error before;
    error_message_save(&before);
    workers *threads = NULL;
    uint32_t count = (uint32_t)min_u64(usable_cores(), MAX_DELETING_THREADS);
    if (workers_create(count, &threads) != FLASHSTORE_OK ||
        workers_run(threads, count, delete_some, (void *)self) != FLASHSTORE_OK)
        trim(self, 0, INT64_MAX);
    workers_destroy(threads);
    error_message_restore(&before);
    int root = open_root(self->path);
    if (root >= 0) {
        (void)unlinkat(root, SPARES_FOLDER, AT_REMOVEDIR);
        close(root);
    }
}
