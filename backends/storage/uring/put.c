/* A file gets its name only when all its bytes are durable. Until then it has no name, so even kill
 * -9 leaves nothing behind. Where the file system cannot do that, it has a hidden name. */
#include "backends/storage/uring/operations.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/folder/folder.h"
#include "backends/storage/request.h"
#include "backends/storage/uring/hidden_files.h"
#include "backends/storage/uring/transfer.h"
#include "support/array.h"
#include "support/clock.h"

typedef struct put {
    directory *root;
    const flashstore_request *request;
    request_thread *ring_owner;
    uint64_t size;
    int folder;
    const char *file_name;
    bool named;            /* the name is ours, to take back on a failure */
    bool lost_hidden_file; /* it was taken for abandoned */
} put;

/* Turns the errno of a step, or 0, into a status. */
static flashstore_status check(put *work, const char *step, int error)
{
    if (!error)
        return FLASHSTORE_OK;
    work->lost_hidden_file = error == ENOENT || error == ESTALE;
    if (error == EEXIST)
        return FAIL(FLASHSTORE_EXISTS, "%s/%s exists already", work->root->path,
                    work->request->name);
    return fail_errno(error, "cannot %s %s/%s", step, work->root->path, work->request->name);
}

static flashstore_status fill(put *work, int file)
{
    TRY(check(work, "write", transfer_write(file, work->request, work->ring_owner)));
    return check(work, "sync", file_sync(file));
}

static flashstore_status close_after(put *work, int file, flashstore_status status)
{
    int error = file_close(file);
    return status != FLASHSTORE_OK ? status : check(work, "close", error);
}

/* The first way needs Linux 6.10 or a privilege, and the second needs /proc. */
static int link_unnamed(const put *work, int file)
{
    if (linkat(file, "", work->folder, work->file_name, AT_EMPTY_PATH) == 0)
        return 0;
    if (errno != ENOENT && !means_no_links(errno))
        return errno;
    char path[48];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", file);
    return linkat(AT_FDCWD, path, work->folder, work->file_name, AT_SYMLINK_FOLLOW) ? errno : 0;
}

static flashstore_status fill_and_link(put *work, int file)
{
    TRY(fill(work, file));
    int error = link_unnamed(work, file);
    if (error == ENOENT || error == EACCES || means_no_links(error))
        return FLASHSTORE_UNSUPPORTED;
    TRY(check(work, "create", error));
    work->named = true;
    /* The count of links belongs to the file, so syncing the folder need not cover it. */
    return check(work, "sync", file_sync(file));
}

/* FLASHSTORE_UNSUPPORTED, with no message, if it cannot be done here. */
static flashstore_status write_unnamed(put *work)
{
    int file = openat(work->folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (file >= 0)
        return close_after(work, file, fill_and_link(work, file));
    if (errno == ENOTSUP || errno == EISDIR || errno == EINVAL)
        return FLASHSTORE_UNSUPPORTED;
    return check(work, "create", errno);
}

static flashstore_status fill_spare(put *work, const spare_file *spare)
{
    int error = transfer_overwrite(spare->file, spare->size, work->request);
    TRY(close_after(work, spare->file, check(work, "write", error)));
    error =
        renameat2(spare->folder, spare->name.text, work->folder, work->file_name, RENAME_NOREPLACE)
            ? errno
            : 0;
    /* Somebody has deleted the spare, or it lies on another mount. */
    if (error && error != EEXIST)
        return FLASHSTORE_UNSUPPORTED;
    work->named = !error;
    return check(work, "create", error);
}

/* FLASHSTORE_UNSUPPORTED, with no message, if there is no spare to use. */
static flashstore_status write_over_spare(put *work)
{
    spare_file spare;
    if (!spares_take(&work->root->spares, work->folder, work->size, &spare))
        return FLASHSTORE_UNSUPPORTED;
    flashstore_status status = fill_spare(work, &spare);
    if (!work->named)
        (void)unlinkat(spare.folder, spare.name.text, 0);
    close(spare.folder);
    return status;
}

static int rename_without_replacing(int folder, const char *from, const char *to)
{
    if (renameat2(folder, from, folder, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL && !means_no_links(errno))
        return errno;
    if (linkat(folder, from, folder, to, 0) == 0) {
        (void)unlinkat(folder, from, 0);
        return 0;
    }
    if (!means_no_links(errno))
        return errno;
    /* Some FUSE file systems have neither. Looking first is enough, as no name is put twice. */
    struct stat existing;
    if (fstatat(folder, to, &existing, AT_SYMLINK_NOFOLLOW) == 0)
        return EEXIST;
    return errno == ENOENT && renameat(folder, from, folder, to) == 0 ? 0 : errno;
}

static flashstore_status write_hidden_once(put *work)
{
    hidden_name name;
    TRY(hidden_name_draw(&name));
    const char *hidden = name.text;
    int file = openat(work->folder, hidden, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    if (file < 0)
        return check(work, "create", errno);

    flashstore_status status = close_after(work, file, fill(work, file));
    if (status == FLASHSTORE_OK)
        status =
            check(work, "create", rename_without_replacing(work->folder, hidden, work->file_name));
    work->named = status == FLASHSTORE_OK;
    if (!work->named)
        (void)unlinkat(work->folder, hidden, 0);
    return status;
}

static bool is_time_to_sweep(const put *work)
{
    size_t letter = (uint8_t)*work->request->name % COUNT_OF(work->root->next_sweep_ms);
    _Atomic uint64_t *next_ms = &work->root->next_sweep_ms[letter];
    uint64_t now_ms = clock_now_ms(), due_ms = *next_ms;
    return now_ms >= due_ms &&
           atomic_compare_exchange_strong(next_ms, &due_ms,
                                          now_ms + UINT64_C(1000) * ABANDONED_AFTER_SECONDS);
}

static flashstore_status write_hidden(put *work)
{
    if (is_time_to_sweep(work))
        hidden_files_delete_idle(work->folder, ABANDONED_AFTER_SECONDS);
    flashstore_status status = write_hidden_once(work);
    bool has_new_room =
        status == FLASHSTORE_NO_SPACE &&
        hidden_files_delete_idle(work->folder, ABANDONED_ON_A_FULL_DISK_AFTER_SECONDS);
    return has_new_room || (status != FLASHSTORE_OK && work->lost_hidden_file)
               ? write_hidden_once(work)
               : status;
}

static flashstore_status write_named(put *work)
{
    flashstore_status status = write_over_spare(work);
    if (status == FLASHSTORE_UNSUPPORTED)
        status = write_unnamed(work);
    return status == FLASHSTORE_UNSUPPORTED ? write_hidden(work) : status;
}

static flashstore_status write_durably(put *work)
{
    flashstore_status status = write_named(work);
    if (status == FLASHSTORE_NO_SPACE && !work->named && is_on_tmpfs(work->folder)) {
        /* It tries again even if it found none, since another put may just have deleted them. */
        spares_give_way(&work->root->spares);
        status = write_named(work);
    }
    TRY(status);
    /* Each put opens the folder itself before it adds its entry. So its fsync reports a failure to
     * write that entry, even if another put synced the folder first. */
    return check(work, "sync the folder of", folder_sync(work->folder));
}

flashstore_status file_put(directory *root, const flashstore_request *request,
                           request_thread *ring_owner)
{
    uint64_t size;
    TRY(request_check_put(request, &size));
    put work = {.root = root,
                .request = request,
                .ring_owner = ring_owner,
                .size = size,
                .file_name = last_part(request->name)};
    TRY(directory_make_folder(root, request->name, &work.folder));
    flashstore_status status = write_durably(&work);
    if (status != FLASHSTORE_OK && work.named)
        (void)unlinkat(work.folder, work.file_name, 0);
    close(work.folder);
    return status;
}
