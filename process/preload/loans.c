#include "process/preload/loans.h"

#include <stdatomic.h>
#include <unistd.h>

#include "process/preload/gate.h"
#include "process/protocol.h"

static _Atomic uint64_t supervisor, recalled, returned;

void loans_set_supervisor(uint64_t token)
{
    supervisor = token;
}

static void tell_supervisor(void)
{
    int link = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (link < 0)
        return;
    struct sockaddr_un address;
    socklen_t length = token_address(supervisor, &address);
    sendto(link, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&address, length);
    close(link);
}

void loans_recall(uint64_t bytes)
{
    recalled += bytes;
    tell_supervisor();
}

uint64_t loans_recalled_bytes(void)
{
    return recalled;
}

uint64_t loans_returned_bytes(void)
{
    return returned;
}

void loans_set_returned_bytes(uint64_t bytes)
{
    returned = bytes;
}

bool loans_wait(uint64_t returned_bytes)
{
    for (uint64_t wanted = recalled, polls = 1; returned < wanted; polls++) {
        usleep(1000);
        if (polls % 1000 == 0) { /* a datagram can be lost */
            gate_enter();
            tell_supervisor();
            gate_leave();
        }
    }
    return returned > returned_bytes;
}
