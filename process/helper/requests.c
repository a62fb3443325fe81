#include "process/helper/requests.h"

#include <asm/ldt.h>
#include <errno.h>
#include <linux/filter.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

typedef enum direction {
    IN = 1,
    OUT = 2
} direction;

static uint64_t buffer[BPF_MAXINSNS];

static bool caller_read(pid_t caller, uint64_t address, void *bytes, size_t size)
{
    return process_vm_readv(caller, &(struct iovec){bytes, size}, 1,
                            &(struct iovec){(void *)address, size}, 1, 0) == (ssize_t)size;
}

bool caller_write(pid_t caller, uint64_t address, const void *bytes, size_t size)
{
    return process_vm_writev(caller, &(struct iovec){(void *)bytes, size}, 1,
                             &(struct iovec){(void *)address, size}, 1, 0) == (ssize_t)size;
}

static long call(const ptrace_request *self, const void *address, const void *data)
{
    long result = syscall(SYS_ptrace, self->kind, self->thread, address, data);
    return result < 0 ? -errno : result;
}

/* Returns `result`, after handing the start of the buffer to the caller if that is a success. */
static long give(const ptrace_request *self, long result, uint64_t address, size_t size)
{
    return result < 0 || caller_write(self->caller, address, buffer, size) ? result : -EFAULT;
}

static long with_data(const ptrace_request *self, size_t size, direction way)
{
    if (size > sizeof buffer || (way & IN && !caller_read(self->caller, self->data, buffer, size)))
        return -EFAULT;
    long result = call(self, (void *)self->address, buffer);
    return way & OUT ? give(self, result, self->data, size) : result;
}

static long with_register_set(const ptrace_request *self, direction way)
{
    struct iovec theirs;
    if (!caller_read(self->caller, self->data, &theirs, sizeof theirs) ||
        theirs.iov_len > sizeof buffer ||
        (way == IN &&
         !caller_read(self->caller, (uintptr_t)theirs.iov_base, buffer, theirs.iov_len)))
        return -EFAULT;
    struct iovec ours = {buffer, theirs.iov_len};
    long result = call(self, (void *)self->address, &ours);
    if (result == 0 && ours.iov_len != theirs.iov_len)
        caller_write(self->caller, self->data + offsetof(struct iovec, iov_len), &ours.iov_len,
                     sizeof ours.iov_len);
    return way == OUT ? give(self, result, (uintptr_t)theirs.iov_base, ours.iov_len) : result;
}

static long peek_signals(const ptrace_request *self)
{
    struct __ptrace_peeksiginfo_args range;
    const int32_t most = sizeof buffer / (sizeof(siginfo_t));
    if (!caller_read(self->caller, self->address, &range, sizeof range))
        return -EFAULT;
    range.nr = range.nr < most ? range.nr : most;
    long count = call(self, &range, buffer);
    return give(self, count, self->data, (size_t)count * sizeof(siginfo_t));
}

static long get_filter(const ptrace_request *self)
{
    long count = call(self, (void *)self->address, buffer);
    return give(self, count, self->data,
                self->data ? (size_t)count * sizeof(struct sock_filter) : 0);
}

long request_forward(const ptrace_request *request)
{
    switch (request->kind) {
    case PTRACE_SEIZE:
    case PTRACE_SETOPTIONS:
    case PTRACE_INTERRUPT:
    case PTRACE_CONT:
    case PTRACE_SYSCALL:
    case PTRACE_DETACH:
    case PTRACE_POKEDATA:
    case PTRACE_POKEUSER:
        return call(request, (void *)request->address, (void *)request->data);
    case PTRACE_PEEKDATA:
    case PTRACE_PEEKUSER:
        return with_data(request, sizeof(long), OUT);
    case PTRACE_GETSIGINFO:
        return with_data(request, sizeof(siginfo_t), OUT);
    case PTRACE_GETFPREGS:
        return with_data(request, sizeof(struct user_fpregs_struct), OUT);
    case PTRACE_SETFPREGS:
        return with_data(request, sizeof(struct user_fpregs_struct), IN);
    case PTRACE_GET_THREAD_AREA:
        return with_data(request, sizeof(struct user_desc), OUT);
    case PTRACE_GETSIGMASK:
    case REQUEST_GET_RSEQ:
        return with_data(request, request->address, OUT);
    case PTRACE_SETSIGMASK:
        return with_data(request, request->address, IN);
    case PTRACE_SECCOMP_GET_METADATA:
        return with_data(request, request->address, IN | OUT);
    case PTRACE_GETREGSET:
        return with_register_set(request, OUT);
    case PTRACE_SETREGSET:
        return with_register_set(request, IN);
    case PTRACE_PEEKSIGINFO:
        return peek_signals(request);
    case PTRACE_SECCOMP_GET_FILTER:
        return get_filter(request);
    case PTRACE_ARCH_PRCTL:
        return give(request, call(request, buffer, (void *)request->data), request->address,
                    sizeof(long));
    default:
        return -EIO;
    }
}
