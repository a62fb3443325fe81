#include "restore/workspace.h"

#include "output/text.h"
#include "process/random.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX ".flashstore-partial-"
/* The lock is on a file, since network file systems do not share locks on folders. */
#define LOCK_FILE_NAME "lock.file"
/* The marker of a workspace is a symbolic link to that file. A restore creates no links, so no
 * restored folder can pass for a workspace. */
#define MARKER_NAME "lock"

static const int folder_flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

/* fts steps into each folder, so neither links nor depth can lead it astray. */
static void remove_with_contents(char *path)
{
    char *const paths[] = {path, NULL};
    FTS *stream = fts_open(paths, FTS_PHYSICAL | FTS_XDEV, NULL);
    if (stream) {
        for (FTSENT *found; (found = fts_read(stream));)
            if (found->fts_info != FTS_D)
                remove(found->fts_accpath);
        fts_close(stream);
    }
    if (access(path, F_OK) == 0)
        text_note("could not remove %s, which holds only unfinished files", path);
}

bool workspace_is_at(int parent, const char *name)
{
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
        return false;
    char marker[NAME_MAX + sizeof "/" MARKER_NAME];
    snprintf(marker, sizeof marker, "%s/" MARKER_NAME, name);
    struct stat status;
    return fstatat(parent, marker, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode);
}

static bool is_abandoned(int parent, const char *name)
{
    if (!workspace_is_at(parent, name))
        return false;
    int folder = openat(parent, name, folder_flags);
    if (folder < 0)
        return false;
    struct stat status;
    bool is_ours = fstat(folder, &status) == 0 && status.st_uid == geteuid();
    int lock = is_ours ? openat(folder, LOCK_FILE_NAME, O_RDWR | O_NOFOLLOW | O_CLOEXEC) : -1;
    close(folder);
    if (lock < 0)
        return false;
    bool is_unlocked = flock(lock, LOCK_EX | LOCK_NB) == 0;
    close(lock);
    return is_unlocked;
}

static int has_prefix(const struct dirent *entry)
{
    return strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0;
}

static void remove_abandoned(int parent, const char *parent_path)
{
    struct dirent **entries;
    int count = scandirat(parent, ".", &entries, has_prefix, NULL);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%s/%s", parent_path, entries[i]->d_name) < PATH_MAX &&
            is_abandoned(parent, entries[i]->d_name))
            remove_with_contents(path);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

static flashstore_status open_and_lock(int parent, const char *name, locked_workspace *workspace)
{
    workspace->folder = openat(parent, name, folder_flags);
    if (workspace->folder < 0)
        return fail_system(errno, "cannot open %s", workspace->path);
    workspace->lock =
        openat(workspace->folder, LOCK_FILE_NAME, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (workspace->lock < 0)
        return fail_system(errno, "cannot write in %s", workspace->path);
    /* The marker is made only once the lock is held. So where locks or links do not work, a
     * workspace is never taken for abandoned. */
    if (flock(workspace->lock, LOCK_EX) == 0 &&
        symlinkat(LOCK_FILE_NAME, workspace->folder, MARKER_NAME) != 0 && errno == ENOSPC)
        return fail_system(errno, "cannot write in %s", workspace->path);
    return FLASHSTORE_OK;
}

flashstore_status workspace_create(int parent, const char *parent_path, locked_workspace **created)
{
    remove_abandoned(parent, parent_path);

    uint64_t random;
    TRY(random_draw(&random));
    char name[sizeof PREFIX + 16];
    snprintf(name, sizeof name, PREFIX "%016" PRIx64, random);

    locked_workspace *workspace = malloc(sizeof *workspace);
    if (!workspace || asprintf(&workspace->path, "%s/%s", parent_path, name) < 0) {
        free(workspace);
        return FAIL_NO_MEMORY();
    }
    workspace->folder = workspace->lock = -1;

    flashstore_status status = mkdirat(parent, name, 0700) == 0
                                   ? open_and_lock(parent, name, workspace)
                                   : fail_system(errno, "cannot write in %s", parent_path);
    if (status == FLASHSTORE_OK)
        *created = workspace;
    else
        workspace_destroy(workspace);
    return status;
}

void workspace_destroy(locked_workspace *workspace)
{
    if (!workspace)
        return;
    /* NFS would keep the folder for as long as a file in it is open. */
    if (workspace->lock >= 0)
        close(workspace->lock);
    if (workspace->folder >= 0)
        close(workspace->folder);
    remove_with_contents(workspace->path);
    free(workspace->path);
    free(workspace);
}
