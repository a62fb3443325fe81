#include "process/supervisor/control.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "process/protocol.h"

typedef struct answer {
    kept_failure failure;
    process_report report;
} answer;

/* A request opens no store, so this tells by itself which ways to write a location are the same. */
static socklen_t address_of(const char *location, const char *lineage, struct sockaddr_un *address)
{
    const char *scheme_end = strstr(location, "://");
    const char *path = scheme_end ? scheme_end + 3 : location;
    bool is_folder = !scheme_end || strncmp(location, "s3:", 3) != 0;
    const char *home = is_folder && strncmp(path, "~/", 2) == 0 ? getenv("HOME") : NULL;
    int length = (int)(scheme_end ? strcspn(path, "?") : strlen(path));
    while (length > 1 && path[length - 1] == '/')
        length--;
    char typed[PATH_MAX], real[PATH_MAX];
    snprintf(typed, sizeof typed, "%s%.*s", home ? home : "", length - !!home, path + !!home);
    const char *name = is_folder && realpath(typed, real) ? real : typed;
    return token_address(
        XXH3_64bits_withSeed(lineage, strlen(lineage), XXH3_64bits(name, strlen(name))), address);
}

static uid_t user_of(int link)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.uid;
}

flashstore_status control_listen(const char *location, const char *lineage, int *listener)
{
    struct sockaddr_un address;
    socklen_t length = address_of(location, lineage, &address);
    *listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*listener >= 0 && bind(*listener, (struct sockaddr *)&address, length) == 0 &&
        listen(*listener, SOMAXCONN) == 0)
        return FLASHSTORE_OK;
    if (errno != EADDRINUSE)
        return FAIL(FLASHSTORE_IO, "cannot listen for requests: %m");
    if (connect(*listener, (struct sockaddr *)&address, length) != 0 ||
        user_of(*listener) != geteuid())
        return FAIL(
            FLASHSTORE_EXISTS,
            "a process of another user holds the socket @%s, for '%s' of %s: `ss -xap` names it",
            address.sun_path + 1, lineage, location);
    return FAIL(FLASHSTORE_EXISTS, "a program is already running as '%s' of %s", lineage, location);
}

int control_accept(int listener, process_request *request)
{
    int link = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (link < 0)
        return -1;
    setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 1},
               sizeof(struct timeval));
    uint8_t asked;
    if (user_of(link) == geteuid() && recv(link, &asked, 1, 0) == 1 && asked <= PROCESS_WAKE) {
        *request = asked;
        return link;
    }
    close(link);
    return -1;
}

void control_answer(int link, flashstore_status status, const process_report *report)
{
    answer reply = {.report = *report};
    failure_keep(&reply.failure, status);
    send(link, &reply, sizeof reply, MSG_NOSIGNAL);
    close(link);
}

static flashstore_status ask(int link, const char *location, const char *lineage,
                             process_request request, process_report *report)
{
    struct sockaddr_un address;
    socklen_t length = address_of(location, lineage, &address);
    if (connect(link, (struct sockaddr *)&address, length) != 0)
        return FAIL(FLASHSTORE_NOT_FOUND,
                    "no program is running as '%s' of %s here: start one with flashstore run",
                    lineage, location);
    if (user_of(link) != geteuid())
        return FAIL(FLASHSTORE_READ_ONLY, "'%s' is run by user %u, and only that user can ask it",
                    lineage, user_of(link));
    answer reply;
    if (send(link, &(uint8_t){request}, 1, MSG_NOSIGNAL) != 1 ||
        recv(link, &reply, sizeof reply, MSG_TRUNC) != sizeof reply)
        return FAIL(FLASHSTORE_OUTCOME_UNKNOWN, "'%s' ended before it answered", lineage);
    reply.failure.message[sizeof reply.failure.message - 1] = '\0';
    *report = reply.report;
    return failure_raise(&reply.failure);
}

flashstore_status process_ask(const char *location, const char *lineage, process_request request,
                              process_report *report)
{
    int link = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (link < 0)
        return FAIL(FLASHSTORE_IO, "cannot make a socket: %m");
    flashstore_status status = ask(link, location, lineage, request, report);
    close(link);
    return status;
}
