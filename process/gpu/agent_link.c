#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process/gpu/internal.h"
#include "process/random.h"
#include "process/task.h"

enum {
    ANSWER_SECONDS = STOP_SECONDS + 5,
    /* For the requests that it would end the program to give up on. */
    PATIENT_SECONDS = 600,
    POLL_MS = 50
};

flashstore_status link_bind(int type, uint64_t *token, int *bound)
{
    TRY(random_draw(token));
    if ((*bound = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0)
        return FAIL(FLASHSTORE_IO, "cannot make a socket: %m");
    struct sockaddr_un address;
    socklen_t length = token_address(*token, &address);
    if (bind(*bound, (struct sockaddr *)&address, length) == 0 &&
        (type == SOCK_DGRAM || listen(*bound, 8) == 0))
        return FLASHSTORE_OK;
    flashstore_fail(FLASHSTORE_IO, "cannot bind a socket: %m");
    close(*bound);
    *bound = -1;
    return FLASHSTORE_IO;
}

bool client_is_alive(const client *self)
{
    pid_t pid = self->process.pid;
    return tgkill(pid, self->agent ? self->agent : pid, 0) == 0 || errno != ESRCH;
}

static flashstore_status fail_silent(const client *self)
{
    return FAIL(
        FLASHSTORE_TIMED_OUT, "%s %s", self->process.title,
        client_is_alive(self)
            ? "does not answer: it is stopped, it has no descriptor left, or its GPU is busy"
            : "has ended");
}

static flashstore_status accept_agent(const client *self, int listener, int seconds, int *link)
{
    /* Any user can connect too, so it is the clock that counts, and not the tries. */
    for (double end = seconds_now() + seconds; seconds_now() < end && client_is_alive(self);) {
        poll(&(struct pollfd){listener, POLLIN, 0}, 1, POLL_MS);
        if ((*link = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) < 0)
            continue;
        struct ucred peer;
        if (getsockopt(*link, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
            peer.pid == self->process.pid)
            return FLASHSTORE_OK;
        close(*link);
    }
    return fail_silent(self);
}

flashstore_status link_open(const client *self, const agent_message *request, int *link)
{
    bool may_give_up = request->kind == AGENT_LIST || request->kind == AGENT_RETURNED ||
                       request->kind == AGENT_STOP;
    int seconds = may_give_up ? ANSWER_SECONDS : PATIENT_SECONDS, listener;
    uint64_t token;
    TRY(link_bind(SOCK_SEQPACKET, &token, &listener));
    siginfo_t call = {.si_signo = AGENT_SIGNAL, .si_code = SI_QUEUE};
    call.si_value.sival_ptr = (void *)token;
    syscall(SYS_rt_tgsigqueueinfo, self->process.pid, self->agent, AGENT_SIGNAL, &call);
    flashstore_status status = accept_agent(self, listener, seconds, link);
    close(listener);
    TRY(status);

    const struct timeval timeout = {.tv_sec = seconds};
    setsockopt(*link, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(*link, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    if (message_send(*link, request, -1))
        return FLASHSTORE_OK;
    close(*link);
    return fail_silent(self);
}

flashstore_status link_receive(const client *self, int link, agent_message *message,
                               int *descriptor)
{
    if (!message_receive(link, message, descriptor))
        return fail_silent(self);
    if (message->kind == AGENT_DONE)
        message_receive(link, &(agent_message){0}, NULL);
    if (message->has_failed)
        return FAIL(FLASHSTORE_GPU, "%s: %s", self->process.title, message->text);
    return FLASHSTORE_OK;
}

flashstore_status link_ask(const client *self, const agent_message *request)
{
    int link;
    TRY(link_open(self, request, &link));
    flashstore_status status = link_receive(self, link, &(agent_message){0}, NULL);
    close(link);
    return status;
}
