/* A program whose threads notice any change to their registers, and any signal that a checkpoint
 * sends. It has a child of the same kind, memory that may not be read, a seccomp filter, a pending
 * signal and a TCP connection in use.
 *
 * Usage: watchful_program THREADS [stoppable]. It answers each line once every thread of both
 * processes has gone on. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define MUST(condition) must(condition, #condition)

enum {
    MAX_THREADS = 1000
};

typedef struct board {
    atomic_uint asked;
    atomic_int answers;
} board;

static board *shared;

static void must(int is_so, const char *what)
{
    if (!is_so) {
        printf("failed: %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static void answer(unsigned *answered)
{
    if (*answered != shared->asked) {
        ++*answered;
        shared->answers++;
    }
}

/* The same count is kept in a general register and in a vector register. */
static void *compute(void *unused)
{
    for (unsigned answered = 0;; answer(&answered)) {
        uint64_t whole = 0;
        double real = 0;
        while (whole < 20000) {
            whole++;
            real++;
            __asm__ volatile("" : "+r"(whole), "+x"(real));
        }
        MUST(real == (double)whole);
        usleep(50);
    }
    return unused;
}

static void *idle(void *unused)
{
    for (unsigned answered = 0;; answer(&answered))
        usleep(20000);
    return unused;
}

static void *converse(void *unused)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *name = (struct sockaddr *)&address;
    int server = socket(AF_INET, SOCK_STREAM, 0), near = socket(AF_INET, SOCK_STREAM, 0);
    MUST(setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
    MUST(bind(server, name, sizeof address) == 0 && listen(server, 1) == 0);
    MUST(getsockname(server, name, &(socklen_t){sizeof address}) == 0);
    MUST(connect(near, name, sizeof address) == 0);
    int far = accept(server, NULL, NULL);
    for (unsigned answered = 0, sent = 0, got;; answer(&answered), sent++) {
        MUST(write(near, &sent, sizeof sent) == sizeof sent);
        MUST(read(far, &got, sizeof got) == sizeof got && got == sent);
        usleep(1000);
    }
    return unused;
}

static void complain(int number)
{
    _exit(number);
}

static void furnish(void)
{
    char *hidden = mmap(NULL, 1 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(hidden != MAP_FAILED);
    *hidden = 1;
    MUST(mprotect(hidden, 1 << 20, PROT_NONE) == 0);
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0);
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    MUST(pthread_sigmask(SIG_BLOCK, &blocked, NULL) == 0 && kill(getpid(), SIGUSR1) == 0);
}

int main(int count, char **arguments)
{
    int threads = count > 1 ? atoi(arguments[1]) : 0;
    MUST(threads >= 2 && threads <= MAX_THREADS);
    setvbuf(stdout, NULL, _IOLBF, 0);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    MUST(shared != MAP_FAILED);
    if (count == 2) {
        signal(SIGCHLD, complain);
        signal(SIGCONT, complain);
    }
    pid_t child = fork();
    furnish();
    for (int i = 0; i < threads; i++)
        MUST(pthread_create(&(pthread_t){0}, NULL,
                            i == 0   ? converse
                            : i == 1 ? compute
                                     : idle,
                            NULL) == 0);
    if (child == 0)
        compute(NULL);
    puts("ready");
    for (char line[64]; fgets(line, sizeof line, stdin); puts("ok")) {
        shared->answers = 0;
        shared->asked++;
        while (shared->answers < 2 * threads + 1)
            usleep(1000);
    }
    return EXIT_SUCCESS;
}
