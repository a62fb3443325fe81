/* Takes the place of connect() in a test's program, for libcurl too. Whatever the settings or a
 * fault in the library may name, such as a cloud's metadata address, only 127.0.0.1 and ::1 are
 * reached. */
#include <errno.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The header's declaration has a transparent union, so this one has a name of its own. */
__attribute__((visibility("default"))) int
guarded_connect(int socket, const struct sockaddr *address, socklen_t size) __asm__("connect");

static bool is_allowed(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ((const struct sockaddr_in *)address)->sin_addr.s_addr == htonl(INADDR_LOOPBACK);
    return address->sa_family != AF_INET6 ||
           memcmp(&((const struct sockaddr_in6 *)address)->sin6_addr, &in6addr_loopback,
                  sizeof in6addr_loopback) == 0;
}

int guarded_connect(int socket, const struct sockaddr *address, socklen_t size)
{
    if (is_allowed(address))
        return (int)syscall(SYS_connect, socket, address, size);
    errno = EACCES;
    return -1;
}
