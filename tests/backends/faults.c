#include "tests/backends/faults.h"

#include <errno.h>
#include <liburing.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

fault_plan faults;

#define WRAPPED(function) __typeof__(function) __real_##function, __wrap_##function

WRAPPED(close);
WRAPPED(fcntl);
WRAPPED(fsync);
WRAPPED(io_uring_queue_init);
WRAPPED(io_uring_submit_and_wait);
WRAPPED(linkat);
WRAPPED(nanosleep);
WRAPPED(openat);
WRAPPED(preadv);
WRAPPED(pwritev);
WRAPPED(rename);
WRAPPED(renameat2);
WRAPPED(write);

static int refuse(int error)
{
    errno = error;
    return -1;
}

static void trace(const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    size_t length = strlen(faults.trace);
    bool still_writing = length >= 6 && strcmp(faults.trace + length - 6, "write ") == 0;
    if (!still_writing || strcmp(name, "write") != 0)
        snprintf(faults.trace + length, sizeof faults.trace - length, "%s ", name);
    pthread_mutex_unlock(&lock);
}

static bool step_fails(const char *name)
{
    trace(name);
    if (++faults.steps != faults.failing_step)
        return false;
    if (faults.signal)
        raise(faults.signal);
    return !faults.signal;
}

static bool is_direct(int file)
{
    bool direct = __real_fcntl(file, F_GETFL) & O_DIRECT;
    faults.direct_transfers += direct;
    return direct;
}

int __wrap_openat(int folder, const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = unnamed || flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    if (!(flags & O_CLOEXEC))
        return refuse(EBADF);
    if (unnamed && faults.no_tmpfile)
        return refuse(ENOTSUP);
    if ((unnamed || flags & O_CREAT) && step_fails("create"))
        return refuse(faults.error);
    return __real_openat(folder, path, flags, mode);
}

int __wrap_fsync(int file)
{
    struct stat found;
    if (fstat(file, &found) != 0)
        return -1;
    if (step_fails(S_ISDIR(found.st_mode) ? "sync-folder" : "sync"))
        return refuse(faults.error);
    return __real_fsync(file);
}

int __wrap_close(int file)
{
    int flags = __real_fcntl(file, F_GETFL);
    bool abandoned = (flags & O_TMPFILE) == O_TMPFILE && faults.no_link;
    bool fails = (flags & O_ACCMODE) == O_WRONLY && !abandoned && step_fails("close");
    int result = __real_close(file);
    return fails ? refuse(faults.error) : result;
}

int __wrap_linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    if (faults.no_link)
        return refuse(EPERM);
    /* Older kernels refuse this to most users, so only the attempt that follows is a step there. */
    if (flags & AT_EMPTY_PATH &&
        (faults.no_link_by_descriptor ||
         (__real_linkat(from_folder, from, to_folder, ".", flags) != 0 && errno == ENOENT)))
        return refuse(ENOENT);
    return step_fails("name") ? refuse(faults.error)
                              : __real_linkat(from_folder, from, to_folder, to, flags);
}

int __wrap_renameat2(int from_folder, const char *from, int to_folder, const char *to,
                     unsigned flags)
{
    if (faults.no_rename_flags)
        return refuse(EINVAL);
    return step_fails("name") ? refuse(faults.error)
                              : __real_renameat2(from_folder, from, to_folder, to, flags);
}

int __wrap_rename(const char *from, const char *to)
{
    if (step_fails("name"))
        return refuse(faults.error);
    if (faults.rename_is_resent)
        (void)__real_rename(from, to);
    return __real_rename(from, to);
}

int __wrap_fcntl(int file, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (command == F_SETFL && (uintptr_t)argument & O_DIRECT && faults.no_direct_flag)
        return refuse(EINVAL);
    return __real_fcntl(file, command, argument);
}

int __wrap_nanosleep(const struct timespec *wanted, struct timespec *left)
{
    return faults.no_sleep ? 0 : __real_nanosleep(wanted, left);
}

ssize_t __wrap_write(int file, const void *bytes, size_t size)
{
    if (faults.stutter && faults.stutters++ % 2 == 0)
        return refuse(EINTR);
    if (step_fails("write"))
        return refuse(faults.error);
    return __real_write(file, bytes, faults.stutter ? (size + 1) / 2 : size);
}

/* Most of the first vector, ending at an odd place. */
static struct iovec shortened(const struct iovec *vectors)
{
    size_t size = vectors->iov_len;
    return (struct iovec){vectors->iov_base, size > 1000 ? size - size / 7 - 1 : size};
}

static ssize_t transfer(__typeof__(preadv) real, int file, const struct iovec *vectors, int count,
                        off_t offset)
{
    if (is_direct(file) && faults.no_direct_transfer)
        return refuse(EINVAL);
    if (!faults.stutter)
        return real(file, vectors, count, offset);
    int turn = faults.stutters++ % 3;
    if (turn < 2)
        return refuse(turn ? EINTR : EAGAIN);
    struct iovec first = shortened(vectors);
    return real(file, &first, 1, offset);
}

ssize_t __wrap_preadv(int file, const struct iovec *vectors, int count, off_t offset)
{
    return transfer(__real_preadv, file, vectors, count, offset);
}

ssize_t __wrap_pwritev(int file, const struct iovec *vectors, int count, off_t offset)
{
    return step_fails("write") ? refuse(faults.error)
                               : transfer(__real_pwritev, file, vectors, count, offset);
}

/* Restricts a ring as a sandbox can all those of a process. liburing 2.3 exports neither call. */
int __wrap_io_uring_queue_init(unsigned entries, struct io_uring *uring, unsigned flags)
{
    if (!faults.ring_restricted)
        return __real_io_uring_queue_init(entries, uring, flags);
    int result = __real_io_uring_queue_init(entries, uring, flags | IORING_SETUP_R_DISABLED);
    if (result < 0)
        return result;
    struct io_uring_restriction only = {.opcode = IORING_RESTRICTION_SQE_OP,
                                        .sqe_op = IORING_OP_NOP};
    if (syscall(SYS_io_uring_register, uring->ring_fd, IORING_REGISTER_RESTRICTIONS, &only, 1) ||
        syscall(SYS_io_uring_register, uring->ring_fd, IORING_REGISTER_ENABLE_RINGS, NULL, 0)) {
        result = -errno;
        io_uring_queue_exit(uring);
    }
    return result;
}

/* Spoils entries on their way in, so that what comes back is the kernel's own answer. */
int __wrap_io_uring_submit_and_wait(struct io_uring *uring, unsigned count)
{
    static _Thread_local struct iovec firsts[256];
    if (faults.ring_busy)
        return -EAGAIN;
    for (unsigned i = 0; i < count; i++) {
        struct io_uring_sqe *entry =
            &uring->sq.sqes[(uring->sq.sqe_head + i) & *uring->sq.kring_mask];
        faults.ring_transfers++;
        if (is_direct(entry->fd) && faults.no_direct_transfer)
            entry->len = UIO_MAXIOV + 1; /* EINVAL */
        if (entry->opcode == IORING_OP_WRITEV && step_fails("write"))
            entry->fd = -1; /* EBADF */
        if (faults.stutter) {
            firsts[i] = shortened((const struct iovec *)(uintptr_t)entry->addr);
            entry->addr = (uintptr_t)&firsts[i];
            entry->len = 1;
        }
    }
    return __real_io_uring_submit_and_wait(uring, count);
}
