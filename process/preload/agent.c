#include "process/preload/agent.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "process/preload/blocks.h"
#include "process/preload/contexts.h"
#include "process/preload/forks.h"
#include "process/preload/gate.h"
#include "process/preload/loans.h"
#include "process/preload/obstacles.h"
#include "process/protocol.h"

static void fail(agent_message *reply, const char *what, const char *why)
{
    reply->has_failed = true;
    snprintf(reply->text, sizeof reply->text, "%s: %s", what, why);
}

static bool check(CUresult result, agent_message *reply, const char *what)
{
    if (result != CUDA_SUCCESS)
        fail(reply, what, driver_reason(result));
    return result == CUDA_SUCCESS;
}

static void send_block(int link, block *sent, bool lends, agent_message *reply)
{
    agent_message message = {.kind = AGENT_BLOCK,
                             .is_lent = lends,
                             .is_for_rdma = sent->is_for_rdma,
                             .id = sent->id,
                             .size = sent->size};
    int descriptor = -1;
    CUuuid uuid;
    if (lends && !(check(driver.cuDeviceGetUuid(&uuid, sent->gpu), reply, "cannot name a GPU") &&
                   check(driver_export(sent->memory, &descriptor), reply, "cannot lend memory")))
        return;
    if (lends)
        memcpy(message.gpu, uuid.bytes, sizeof message.gpu);
    sent->is_lent |= lends;
    if (!message_send(link, &message, descriptor))
        fail(reply, "cannot lend memory", "the supervisor does not take it");
    if (lends)
        close(descriptor);
}

static void list(int link, const agent_message *request, agent_message *reply)
{
    loans_set_supervisor(request->token);
    blocks_lock();
    const char *obstacle = obstacles_first();
    snprintf(reply->text, sizeof reply->text, "%s", obstacle ? obstacle : "");
    for (block *each = blocks; each && !reply->has_failed; each = each->next)
        send_block(link, each, !obstacle && each->id > request->id, reply);
    reply->size = loans_recalled_bytes();
    blocks_unlock();
}

static void stop(const agent_message *request, agent_message *reply)
{
    if (!gate_close(STOP_SECONDS))
        fail(reply, "it did not stop in time",
             gate_has_captures() ? "it is capturing a CUDA graph" : "a CUDA call does not return");
    else if (check(contexts_wait_for_all(), reply, "its work on the GPU failed") &&
             !gate_lock(request->suspends))
        fail(reply, "it did not stop in time", "its work on the GPU does not end");
    if (reply->has_failed)
        gate_open();
}

/* The blocks come in order of id, as they are listed here. */
static void attach(int link, agent_message *reply)
{
    blocks_lock();
    block *next = blocks;
    agent_message message;
    int descriptor;
    while (message_receive(link, &message, &descriptor) && message.kind == AGENT_BLOCK) {
        while (next && next->id < message.id)
            next = next->next;
        if (next && next->id == message.id && !reply->has_failed)
            check(block_attach(next, descriptor), reply, "cannot map its GPU memory");
        close(descriptor);
    }
    for (const block *each = blocks; each && !reply->has_failed; each = each->next)
        if (!each->is_attached)
            fail(reply, "cannot map its GPU memory", "a block is missing");
    blocks_unlock();
}

static void serve(int link)
{
    agent_message request, reply = {.kind = AGENT_DONE};
    if (!message_receive(link, &request, NULL))
        return;
    if (request.kind == AGENT_LIST) {
        list(link, &request, &reply);
    } else if (request.kind == AGENT_RETURNED) {
        loans_set_returned_bytes(request.size);
    } else if (request.kind == AGENT_STOP) {
        stop(&request, &reply);
    } else if (request.kind == AGENT_DETACH) {
        blocks_lock();
        check(blocks_detach(), &reply, "cannot unmap its GPU memory");
        blocks_unlock();
    } else if (request.kind == AGENT_ATTACH) {
        loans_set_supervisor(request.token);
        attach(link, &reply);
    } else if (request.kind == AGENT_GO) {
        gate_open();
    }
    /* A supervisor that has stopped waiting for this will not open the gate. */
    if (!message_send(link, &reply, -1) && request.kind == AGENT_STOP)
        gate_open();
}

static void answer(uint64_t token)
{
    int link;
    while ((link = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)) < 0 && errno == EMFILE)
        usleep(10000);
    if (link < 0)
        return;
    struct sockaddr_un address;
    socklen_t length = token_address(token, &address);
    struct ucred peer;
    if (connect(link, (struct sockaddr *)&address, length) == 0 &&
        getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
        (peer.uid == geteuid() || peer.uid == 0))
        serve(link);
    /* A child that was forked meanwhile may have the descriptor too. */
    shutdown(link, SHUT_RDWR);
    close(link);
}

static void *wait_for_requests(void *unused)
{
    pthread_setname_np(pthread_self(), AGENT_THREAD_NAME);
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, AGENT_SIGNAL);
    for (siginfo_t sent;;)
        if (sigwaitinfo(&awaited, &sent) == AGENT_SIGNAL && sent.si_code == SI_QUEUE)
            answer((uintptr_t)sent.si_value.sival_ptr);
    return unused;
}

/* Without the thread nothing is ever lent, and the driver saves all. */
static void start(void)
{
    forks_watch();
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, wait_for_requests, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void agent_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}
