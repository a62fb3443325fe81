/* A suspended program may open only some of its descriptors, and the rest are kept for the driver.
 * For the wake its soft limit is raised to the hard one, and a server with a full backlog would
 * take them first. So accept() then waits until the wake is over. */
#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "process/preload/gate.h"

typedef int accept_function(int listener, void *address, socklen_t *length, int flags);

static bool is_waking(void)
{
    struct rlimit limit;
    return gate_is_suspended() && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           limit.rlim_cur == limit.rlim_max;
}

/* The driver listens on a Unix socket of its own, which must not wait for the driver. */
static bool is_on_network(int listener)
{
    int domain = AF_UNIX;
    getsockopt(listener, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
    return domain != AF_UNIX;
}

__attribute__((visibility("default"))) accept_function accept_when_awake __asm__("accept4");

int accept_when_awake(int listener, void *address, socklen_t *length, int flags)
{
    static accept_function *_Atomic next;
    if (!next)
        next = (accept_function *)dlsym(RTLD_NEXT, "accept4");
    while (is_waking() && is_on_network(listener))
        usleep(1000);
    return next(listener, address, length, flags);
}

__attribute__((visibility("default"))) int
accept_without_flags(int listener, void *address, socklen_t *length) __asm__("accept");

int accept_without_flags(int listener, void *address, socklen_t *length)
{
    return accept_when_awake(listener, address, length, 0);
}
