#include "tests/libflashstore/sweeps/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/array.h"
#include "tests/libflashstore/sweeps/site.h"
#include "tests/libflashstore/sweeps/trials.h"

__typeof__(fsync) __real_fsync, __wrap_fsync;
__typeof__(linkat) __real_linkat, __wrap_linkat;
__typeof__(openat) __real_openat, __wrap_openat;
__typeof__(rename) __real_rename, __wrap_rename;

enum {
    MOST_NODES = 256,
    MOST_ENTRIES = 64,
    MOST_FILES = 128,
    MOST_STATES = 4096,
    NAME_BYTES = 128,
    CHOICES = 64 /* further changes in doubt share the fate of earlier ones */
};

typedef struct contents {
    struct contents *next;
    size_t size;
    uint8_t bytes[];
} contents;

typedef struct entry {
    char name[NAME_BYTES];
    struct node *node;
} entry;

/* Of a file or a folder. */
typedef struct version {
    const contents *bytes;
    bool is_linked;
    size_t entry_count;
    entry entries[MOST_ENTRIES];
} version;

typedef struct node {
    ino_t number;
    int handle; /* held, so that no other gets its number */
    bool is_folder;
    version durable, latest;
} node;

typedef struct state_file {
    char path[2 * NAME_BYTES];
    const contents *bytes; /* NULL for a folder */
} state_file;

typedef struct state {
    char description[400];
    bool is_last;
    size_t count;
    state_file files[MOST_FILES];
} state;

/* The nth change that is not durable is lost if bit n is set. */
typedef struct choice {
    uint64_t losses;
    unsigned doubts;
    state *result;
} choice;

bool disk_lacks_tmpfile;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_watching;
static node nodes[MOST_NODES]; /* the first is the watched folder */
static size_t node_count, state_count, cut_count;
static state *states[MOST_STATES];
static contents *all_contents;

/* Equal bytes get the same address. */
static const contents *intern(const uint8_t *bytes, size_t size)
{
    contents *found = all_contents;
    while (found && (found->size != size || memcmp(found->bytes, bytes, size) != 0))
        found = found->next;
    if (found)
        return found;
    require((found = malloc(sizeof *found + size)));
    *found = (contents){all_contents, size};
    memcpy(found->bytes, bytes, size);
    return all_contents = found;
}

static int reopen(int handle, int flags)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    int file = open(path, flags | O_CLOEXEC);
    require(file >= 0);
    return file;
}

static node *node_of(int handle)
{
    struct stat about;
    require(fstat(handle, &about) == 0);
    for (size_t i = 0; i < node_count; i++)
        if (nodes[i].number == about.st_ino)
            return &nodes[i];
    require(node_count < MOST_NODES);
    node *added = &nodes[node_count++];
    added->handle = reopen(handle, O_PATH);
    added->number = about.st_ino;
    added->is_folder = S_ISDIR(about.st_mode);
    added->durable.bytes = intern((const uint8_t *)"", 0);
    added->durable.entry_count = 0;
    added->durable.is_linked = true;
    return added;
}

static void look_at(node *self);

static void look_into_folder(node *self)
{
    DIR *folder = fdopendir(reopen(self->handle, O_RDONLY));
    require(folder);
    self->latest.entry_count = 0;
    for (const struct dirent *found; (found = readdir(folder));) {
        if (!strcmp(found->d_name, ".") || !strcmp(found->d_name, ".."))
            continue;
        int handle = openat(dirfd(folder), found->d_name, O_PATH | O_CLOEXEC);
        if (handle < 0) /* Another thread has just deleted it. */
            continue;
        require(self->latest.entry_count < MOST_ENTRIES && strlen(found->d_name) < NAME_BYTES);
        entry *added = &self->latest.entries[self->latest.entry_count++];
        memcpy(added->name, found->d_name, strlen(found->d_name) + 1);
        look_at(added->node = node_of(handle));
        close(handle);
    }
    closedir(folder);
}

static void look_at(node *self)
{
    if (self->is_folder) {
        self->latest.is_linked = true;
        look_into_folder(self);
        return;
    }
    static uint8_t bytes[1 << 18];
    int file = reopen(self->handle, O_RDONLY);
    ssize_t size = read(file, bytes, sizeof bytes);
    struct stat about;
    require(size >= 0 && (size_t)size < sizeof bytes && fstat(file, &about) == 0);
    close(file);
    self->latest.bytes = intern(bytes, (size_t)size);
    self->latest.is_linked = about.st_nlink > 0;
}

static bool is_lost(choice *made, const char *what, const char *path)
{
    if (!(made->losses >> made->doubts++ % CHOICES & 1))
        return false;
    char *text = made->result->description;
    snprintf(text + strlen(text), sizeof made->result->description - strlen(text), " %s %s;", what,
             path);
    return true;
}

static const node *find_entry(const version *folder, const char *name)
{
    for (size_t i = 0; i < folder->entry_count; i++)
        if (strcmp(folder->entries[i].name, name) == 0)
            return folder->entries[i].node;
    return NULL;
}

/* The name that `moved` has in `folder`, if `other` lacks that name. */
static const char *name_only_in(const version *folder, const version *other, const node *moved)
{
    for (size_t i = 0; i < folder->entry_count; i++)
        if (folder->entries[i].node == moved && !find_entry(other, folder->entries[i].name))
            return folder->entries[i].name;
    return NULL;
}

static const contents *choose_bytes(choice *made, const node *file, const char *path)
{
    const contents *latest = file->latest.bytes;
    if (latest == file->durable.bytes || !is_lost(made, "the bytes of", path))
        return latest;
    return is_lost(made, "all of", path) ? file->durable.bytes
                                         : intern(latest->bytes, latest->size / 2);
}

static void choose_folder(choice *made, const node *folder, const char *prefix);

static void choose_entry(choice *made, const node *folder, const char *prefix, const char *name)
{
    char path[sizeof made->result->files->path];
    require(snprintf(path, sizeof path, "%s/%s", prefix, name) < (int)sizeof path);
    const node *old = find_entry(&folder->durable, name), *kept = find_entry(&folder->latest, name);
    if (!kept && name_only_in(&folder->latest, &folder->durable, old))
        return;
    const char *former_name = old ? NULL : name_only_in(&folder->durable, &folder->latest, kept);
    if (former_name && is_lost(made, "the rename to", path))
        snprintf(path, sizeof path, "%s/%s", prefix, former_name);
    else if (!former_name && old != kept &&
             is_lost(made, kept ? "the entry of" : "the deletion of", path))
        kept = old;
    if (!kept || (!kept->durable.is_linked && is_lost(made, "the link of", path)))
        return;
    require(made->result->count < MOST_FILES);
    state_file *added = &made->result->files[made->result->count++];
    memcpy(added->path, path, strlen(path));
    if (kept->is_folder)
        choose_folder(made, kept, path);
    else
        added->bytes = choose_bytes(made, kept, path);
}

static void choose_folder(choice *made, const node *folder, const char *prefix)
{
    for (size_t i = 0; i < folder->latest.entry_count; i++)
        choose_entry(made, folder, prefix, folder->latest.entries[i].name);
    for (size_t i = 0; i < folder->durable.entry_count; i++)
        if (!find_entry(&folder->latest, folder->durable.entries[i].name))
            choose_entry(made, folder, prefix, folder->durable.entries[i].name);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const state_file *)a)->path, ((const state_file *)b)->path);
}

/* Returns how many changes were in doubt. */
static unsigned add_state(uint64_t losses, bool is_last)
{
    state *added = calloc(1, sizeof *added);
    require(added && state_count < MOST_STATES);
    snprintf(added->description, sizeof added->description, "cut %zu loses", cut_count);
    choice made = {losses, 0, added};
    choose_folder(&made, nodes, "");
    qsort(added->files, added->count, sizeof *added->files, compare_paths);
    size_t same = 0;
    while (same < state_count &&
           (states[same]->count != added->count ||
            memcmp(states[same]->files, added->files, added->count * sizeof *added->files) != 0))
        same++;
    if (same == state_count)
        states[state_count++] = added;
    else
        free(added);
    states[same]->is_last |= is_last;
    return made.doubts;
}

/* Every mixture of a few changes. Of more: all, none, each one alone, and all but each one. */
static void cut_power(bool is_last)
{
    cut_count++;
    look_at(nodes);
    unsigned doubts = add_state(0, is_last);
    add_state(UINT64_MAX, is_last);
    for (uint64_t losses = 1; losses < UINT64_C(1) << min_u64(doubts, is_thorough() ? 8 : 4);
         losses++)
        add_state(losses, is_last);
    for (unsigned i = 0; i < min_u64(doubts, CHOICES); i++) {
        add_state(UINT64_C(1) << i, is_last);
        add_state(~(UINT64_C(1) << i), is_last);
    }
}

/* A folder above the watched one is nothing to this disk. */
static bool is_above(int file)
{
    struct stat about;
    require(fstat(file, &about) == 0);
    for (size_t i = 0; i < node_count; i++)
        if (nodes[i].number == about.st_ino)
            return false;
    return S_ISDIR(about.st_mode);
}

/* A process that is killed in a swap has got as far as its rename or its link. Failing the sync
 * that follows ends the swap there. */
static _Thread_local bool is_killed;

int __wrap_rename(const char *from, const char *to)
{
    is_killed = swap_is_doomed;
    return __real_rename(from, to);
}

int __wrap_linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    is_killed = swap_is_doomed;
    return __real_linkat(from_folder, from, to_folder, to, flags);
}

int __wrap_fsync(int file)
{
    if (is_killed) {
        is_killed = false;
        errno = EIO;
        return -1;
    }
    pthread_mutex_lock(&lock);
    if (is_watching)
        cut_power(false);
    if (is_watching && !is_above(file)) {
        node *synced = node_of(file);
        look_at(synced);
        synced->durable = synced->latest;
    }
    pthread_mutex_unlock(&lock);
    return __real_fsync(file);
}

int __wrap_openat(int folder, const char *path, int flags, ...)
{
    bool is_unnamed = (flags & O_TMPFILE) == O_TMPFILE;
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = is_unnamed || flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    if (!is_unnamed || !disk_lacks_tmpfile)
        return __real_openat(folder, path, flags, mode);
    errno = ENOTSUP;
    return -1;
}

void disk_watch(const char *folder)
{
    pthread_mutex_lock(&lock);
    int handle = open(folder, O_PATH | O_CLOEXEC);
    look_at(node_of(handle));
    close(handle);
    for (size_t i = 0; i < node_count; i++)
        nodes[i].durable = nodes[i].latest;
    is_watching = true;
    pthread_mutex_unlock(&lock);
}

void disk_unwatch(void)
{
    pthread_mutex_lock(&lock);
    cut_power(true);
    is_watching = false;
    while (node_count > 0)
        close(nodes[--node_count].handle);
    pthread_mutex_unlock(&lock);
}

size_t disk_state_count(void)
{
    return state_count;
}

void disk_state_write(size_t index, const char *folder)
{
    const state *chosen = states[index];
    for (const state_file *each = chosen->files; each < chosen->files + chosen->count; each++) {
        char path[PATH_MAX];
        require(snprintf(path, sizeof path, "%s%s", folder, each->path) < (int)sizeof path);
        if (!each->bytes) {
            require(mkdir(path, 0700) == 0);
            continue;
        }
        int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        require(write(file, each->bytes->bytes, each->bytes->size) == (ssize_t)each->bytes->size);
        close(file);
    }
}

bool disk_state_is_last(size_t index)
{
    return states[index]->is_last;
}

const char *disk_state_describe(size_t index)
{
    return states[index]->description;
}

void disk_clear(void)
{
    while (state_count > 0)
        free(states[--state_count]);
    for (contents *next; all_contents; all_contents = next) {
        next = all_contents->next;
        free(all_contents);
    }
    cut_count = 0;
}
