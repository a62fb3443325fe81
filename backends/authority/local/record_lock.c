/* flock() would live on in a forked child. fcntl()'s locks do not, but they belong to the whole
 * process, and closing any descriptor of the file drops them; so its threads take turns. */
#include "backends/authority/local/record_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/array.h"
#include "support/clock.h"

enum {
    FIRST_PAUSE_MICROSECONDS = 50,
    LONGEST_PAUSE_MICROSECONDS = 2000,
    PATIENCE_MICROSECONDS = 60 * 1000 * 1000
};

/* This process's id while one of its threads has the turn. Unlike a mutex, that is free in a child
 * that was forked meanwhile. */
static _Atomic pid_t turn;

/* FLASHSTORE_CONFLICT, with no message, if another process has it. */
static flashstore_status lock_file(const char *path, int file, pid_t *holder)
{
    struct stat found;
    /* The umask may have taken the owner's own rights. */
    if (fstat(file, &found) == 0 && (found.st_mode & 0600) != 0600)
        (void)fchmod(file, 0600);
    struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fcntl(file, F_SETLK, &whole) == 0)
        return FLASHSTORE_OK;
    if (errno != EAGAIN && errno != EACCES && errno != EINTR)
        return fail_errno(errno, "cannot lock %s", path);
    if (fcntl(file, F_GETLK, &whole) == 0 && whole.l_type != F_UNLCK)
        *holder = whole.l_pid;
    return FLASHSTORE_CONFLICT;
}

static flashstore_status try_to_take(const char *path, int *lock, pid_t *holder)
{
    pid_t self = getpid();
    if (atomic_exchange(&turn, self) == self)
        return FLASHSTORE_CONFLICT;
    *lock = openat(AT_FDCWD, path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (*lock < 0) {
        atomic_store(&turn, 0);
        return fail_errno(errno, "cannot open the authority's lock %s", path);
    }
    flashstore_status status = lock_file(path, *lock, holder);
    if (status != FLASHSTORE_OK)
        record_lock_release(*lock);
    return status;
}

/* Polls, because a blocking lock could not give up on a holder that has been stopped. */
flashstore_status record_lock_take(const char *path, int *lock)
{
    pid_t holder = getpid();
    uint64_t pause = FIRST_PAUSE_MICROSECONDS;
    for (uint64_t waited = 0; waited < PATIENCE_MICROSECONDS; waited += pause) {
        flashstore_status status = try_to_take(path, lock, &holder);
        if (status != FLASHSTORE_CONFLICT)
            return status;
        pause = smaller(2 * pause, LONGEST_PAUSE_MICROSECONDS);
        sleep_ns(pause * 1000);
    }
    return FAIL(FLASHSTORE_IO,
                "waited a minute for %s, which process %jd holds: if that is stopped, continue or "
                "end it",
                path, (intmax_t)holder);
}

void record_lock_release(int lock)
{
    close(lock);
    atomic_store(&turn, 0);
}
