/* CRIU cannot save an io_uring. libuv, which is in uvloop, PyTorch and Node, opens one for each
 * event loop, and since 1.50 does so whatever UV_USE_IO_URING says. It does well without. So this
 * syscall() holds it to that variable, by refusing a ring of the size that libuv asks for. liburing
 * does not come this way. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

enum {
    LIBUV_RING_ENTRIES = 256,
    MAX_ERRNO = 4095
};

__attribute__((visibility("default"))) long filter_call(long number, long a, long b, long c, long d,
                                                        long e, long f) __asm__("syscall");

long filter_call(long number, long a, long b, long c, long d, long e, long f)
{
    const char *setting = number == SYS_io_uring_setup && (unsigned)a == LIBUV_RING_ENTRIES
                              ? getenv("UV_USE_IO_URING")
                              : NULL;
    long result = -ENOSYS;
    if (!setting || strcmp(setting, "0") != 0) {
        register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
        __asm__ volatile("syscall"
                         : "=a"(result)
                         : "a"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                         : "rcx", "r11", "memory");
    }
    if (result >= 0 || result < -MAX_ERRNO)
        return result;
    errno = (int)-result;
    return -1;
}
