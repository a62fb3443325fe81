#include "process/supervisor/control.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <xxhash.h>

#include "process/random.h"
#include "process/task.h"

#define SOCKET_LIST "/proc/net/unix"
#define NAME_START "flashstore-%016" PRIx64 "-"
#define NO_USER ((uid_t)-1)

enum {
    CROWDED_SECONDS = 5, /* for which a socket with a full backlog is tried again */
    RETRY_MICROSECONDS = 1000
};

typedef struct answer {
    kept_failure failure;
    process_report report;
} answer;

/* A request opens no store, so this tells by itself which ways to write a location are the same. */
static uint64_t hash_of(const char *location, const char *lineage)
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
    return XXH3_64bits_withSeed(lineage, strlen(lineage), XXH3_64bits(name, strlen(name)));
}

static uid_t user_of(int link)
{
    struct ucred peer = {.uid = NO_USER};
    getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.uid;
}

static int make_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static socklen_t address_of(uint64_t hash, uint64_t token, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                          NAME_START "%016" PRIx64, hash, token);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

typedef struct search {
    uint64_t hash;
    uint64_t own_token; /* is passed over */
    int link;           /* to this user's supervisor, or -1 */
    uid_t other_user;   /* who has such a socket, or NO_USER */
    bool is_crowded;    /* one had a full backlog */
} search;

static void try_socket(search *self, uint64_t token)
{
    struct sockaddr_un address;
    socklen_t length = address_of(self->hash, token, &address);
    int link = make_socket();
    bool is_connected = connect(link, (struct sockaddr *)&address, length) == 0;
    self->is_crowded |= !is_connected && errno == EAGAIN;
    uid_t user = is_connected ? user_of(link) : NO_USER;
    if (user == geteuid()) {
        self->link = link;
        return;
    }
    if (user != NO_USER)
        self->other_user = user;
    close(link);
}

static flashstore_status try_sockets(search *self)
{
    self->link = -1;
    self->other_user = NO_USER;
    self->is_crowded = false;
    FILE *sockets = fopen(SOCKET_LIST, "re");
    if (!sockets)
        return FAIL(FLASHSTORE_IO, "cannot read " SOCKET_LIST ": %m");
    char start[48];
    int length = snprintf(start, sizeof start, " @" NAME_START, self->hash);
    for (char line[512]; self->link < 0 && fgets(line, sizeof line, sockets);) {
        const char *name = strstr(line, start);
        uint64_t token = name ? strtoull(name + length, NULL, 16) : self->own_token;
        if (token != self->own_token)
            try_socket(self, token);
    }
    fclose(sockets);
    return FLASHSTORE_OK;
}

static flashstore_status find_supervisor(search *self)
{
    for (double end = seconds_now() + CROWDED_SECONDS;; usleep(RETRY_MICROSECONDS)) {
        TRY(try_sockets(self));
        if (self->link >= 0 || !self->is_crowded || seconds_now() >= end)
            return FLASHSTORE_OK;
    }
}

/* Keeps the backlog empty, also during a checkpoint, since any user can fill it. It ends when the
 * pipe has lost its reader. */
static void *admit(void *argument)
{
    const control *self = argument;
    struct pollfd events[] = {{self->listener, POLLIN, 0}, {self->admitted[1], 0, 0}};
    while (poll(events, 2, -1) < 0 || !events[1].revents) {
        int link = accept4(self->listener, NULL, NULL, SOCK_CLOEXEC);
        if (link < 0)
            usleep(RETRY_MICROSECONDS);
        else if (user_of(link) != geteuid() || write(self->admitted[1], &link, sizeof link) < 0)
            close(link);
    }
    return NULL;
}

static bool start_admitting(control *self)
{
    if (pipe2(self->admitted, O_CLOEXEC | O_NONBLOCK) != 0)
        return false;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    errno = pthread_create(&self->thread, NULL, admit, self);
    self->has_thread = errno == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return self->has_thread;
}

/* It listens before it looks, so of two that start at once, at least one finds the other. */
flashstore_status control_listen(control *self, const char *location, const char *lineage)
{
    search rival = {.hash = hash_of(location, lineage)};
    TRY(random_draw(&rival.own_token));
    struct sockaddr_un address;
    socklen_t length = address_of(rival.hash, rival.own_token, &address);
    if ((self->listener = make_socket()) < 0 ||
        bind(self->listener, (struct sockaddr *)&address, length) != 0 ||
        listen(self->listener, SOMAXCONN) != 0 || !start_admitting(self))
        return FAIL(FLASHSTORE_IO, "cannot listen for requests: %m");
    TRY(find_supervisor(&rival));
    if (rival.link < 0)
        return FLASHSTORE_OK;
    close(rival.link);
    return FAIL(FLASHSTORE_EXISTS, "a program is already running as '%s' of %s", lineage, location);
}

void control_close(control *self)
{
    close(self->admitted[0]);
    if (self->has_thread)
        pthread_join(self->thread, NULL);
    close(self->admitted[1]);
    close(self->listener);
}

int control_accept(const control *self, process_request *request)
{
    int link;
    if (read(self->admitted[0], &link, sizeof link) != sizeof link)
        return -1;
    setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 1},
               sizeof(struct timeval));
    uint8_t asked;
    if (recv(link, &asked, 1, 0) == 1 && asked <= PROCESS_WAKE) {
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

static flashstore_status ask(int link, const char *lineage, process_request request,
                             process_report *report)
{
    fcntl(link, F_SETFL, 0);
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
    search found = {.hash = hash_of(location, lineage)};
    TRY(find_supervisor(&found));
    if (found.link < 0 && found.is_crowded)
        return FAIL(FLASHSTORE_TIMED_OUT, "'%s' takes no requests: it may be stopped", lineage);
    if (found.link < 0 && found.other_user != NO_USER)
        return FAIL(FLASHSTORE_READ_ONLY, "'%s' is run by user %u, and only that user can ask it",
                    lineage, found.other_user);
    if (found.link < 0)
        return FAIL(FLASHSTORE_NOT_FOUND,
                    "no program is running as '%s' of %s here: start one with flashstore run",
                    lineage, location);
    flashstore_status status = ask(found.link, lineage, request, report);
    close(found.link);
    return status;
}
