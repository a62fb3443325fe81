#include "process/image/page_copier.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define PAGES_NAME "pages-%zu.img"
#define COPY_NAME "copy-%zu"

enum {
    MAX_FILES = 96,
    MAX_WORKERS = 12,
    PIECE_BYTES = 1 << 20 /* the largest pipe that needs no privilege */
};

typedef struct copy {
    int file; /* sparse, and as large as the machine's memory until the end */
    uint8_t *bytes;
    size_t size;
} copy;

typedef struct worker {
    page_copier *copier;
    int pipe[2];
    pthread_t thread;
} worker;

struct page_copier {
    int folder;
    size_t room;
    pthread_mutex_t lock;                /* is held by the worker that takes the next piece */
    struct pollfd inputs[MAX_FILES + 1]; /* our end of the barrier, and then the pipes */
    copy copies[MAX_FILES + 1];          /* from 1, as CRIU counts */
    int barrier;
    atomic_uint pieces_under_way;
    size_t file_count;
    worker workers[MAX_WORKERS];
    size_t worker_count;
    atomic_int error;
};

/* With the lock held and the pipes empty. Returns false if the barrier has been shut down. */
static bool answer_barrier(page_copier *self)
{
    while (self->pieces_under_way > 0)
        usleep(50);
    char request;
    return recv(self->inputs[0].fd, &request, 1, 0) == 1 &&
           send(self->inputs[0].fd, &request, 1, MSG_NOSIGNAL) == 1;
}

/* Moves references into the worker's own pipe, which is quick. Returns their size, or 0 at the end.
 * `*place` is NULL if they do not fit. */
static size_t take_piece(worker *self, uint8_t **place)
{
    page_copier *all = self->copier;
    for (;;) {
        /* This looks at the barrier first, and so sees all that was written before its request. */
        if (poll(all->inputs, all->file_count + 1, -1) < 0)
            continue;
        for (size_t i = 1; i <= all->file_count; i++) {
            ssize_t size = all->inputs[i].revents ? splice(all->inputs[i].fd, NULL, self->pipe[1],
                                                           NULL, PIECE_BYTES, 0)
                                                  : 0;
            if (size <= 0)
                continue;
            copy *to = &all->copies[i];
            *place = to->size + (size_t)size <= all->room ? to->bytes + to->size : NULL;
            to->size += (size_t)size;
            all->pieces_under_way++;
            return (size_t)size;
        }
        if (all->inputs[0].revents && !answer_barrier(all))
            return 0;
    }
}

/* After a failure it goes on emptying the pipes, since CRIU would wait for that. */
static void *work(void *argument)
{
    worker *self = argument;
    for (;;) {
        uint8_t *place = NULL, discarded[4096];
        pthread_mutex_lock(&self->copier->lock);
        size_t left = take_piece(self, &place);
        pthread_mutex_unlock(&self->copier->lock);
        if (left == 0)
            return NULL;
        for (ssize_t got; place && left > 0 && (got = read(self->pipe[0], place, left)) > 0;) {
            place += got;
            left -= (size_t)got;
        }
        if (left > 0)
            self->copier->error = ENOMEM;
        for (ssize_t got; left > 0 && (got = read(self->pipe[0], discarded, sizeof discarded)) > 0;)
            left -= (size_t)got;
        self->copier->pieces_under_way--;
    }
}

static bool add_file(page_copier *self)
{
    size_t number = ++self->file_count;
    char name[32], copy_name[32];
    snprintf(name, sizeof name, PAGES_NAME, number);
    snprintf(copy_name, sizeof copy_name, COPY_NAME, number);
    int input = mkfifoat(self->folder, name, 0600) == 0
                    ? openat(self->folder, name, O_RDWR | O_NONBLOCK | O_CLOEXEC)
                    : -1;
    self->inputs[number] = (struct pollfd){input, POLLIN, 0};
    copy *to = &self->copies[number];
    to->file = openat(self->folder, copy_name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    to->bytes = mmap(NULL, self->room, PROT_READ | PROT_WRITE, MAP_SHARED, to->file, 0);
    if (input < 0 || to->bytes == MAP_FAILED || ftruncate(to->file, (off_t)self->room) != 0)
        return false;
    madvise(to->bytes, self->room, MADV_DONTDUMP);
    fcntl(input, F_SETPIPE_SZ, PIECE_BYTES);
    return true;
}

static bool add_worker(page_copier *self)
{
    worker *added = &self->workers[self->worker_count];
    added->copier = self;
    if (pipe2(added->pipe, O_CLOEXEC) != 0)
        return false;
    fcntl(added->pipe[1], F_SETPIPE_SZ, PIECE_BYTES);
    if ((errno = pthread_create(&added->thread, NULL, work, added)) == 0) {
        self->worker_count++;
        return true;
    }
    close(added->pipe[0]);
    close(added->pipe[1]);
    return false;
}

flashstore_status page_copier_start(int folder, size_t file_count, page_copier **copier)
{
    page_copier *self = *copier = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    struct sysinfo machine = {0};
    sysinfo(&machine);
    self->folder = folder;
    self->room = (machine.totalram + machine.totalswap) * machine.mem_unit;
    pthread_mutex_init(&self->lock, NULL);
    int ends[2] = {-1, -1};
    bool is_ready = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    self->inputs[0] = (struct pollfd){ends[0], POLLIN, 0};
    self->barrier = ends[1];
    while (is_ready && self->file_count < file_count && self->file_count < MAX_FILES)
        is_ready = add_file(self);
    cpu_set_t cores;
    size_t core_count =
        sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : MAX_WORKERS;
    while (is_ready && self->worker_count < core_count && self->worker_count < MAX_WORKERS)
        is_ready = add_worker(self);
    return is_ready ? FLASHSTORE_OK : FAIL(FLASHSTORE_IO, "cannot prepare CRIU's image: %m");
}

int page_copier_barrier(const page_copier *copier)
{
    return copier->barrier;
}

static void end_workers(page_copier *self)
{
    shutdown(self->inputs[0].fd, SHUT_RDWR);
    while (self->worker_count > 0) {
        const worker *each = &self->workers[--self->worker_count];
        pthread_join(each->thread, NULL);
        close(each->pipe[0]);
        close(each->pipe[1]);
    }
}

flashstore_status page_copier_finish(page_copier *copier)
{
    end_workers(copier);
    for (size_t i = 1; i <= copier->file_count && !copier->error; i++) {
        char name[32], copy_name[32];
        snprintf(name, sizeof name, PAGES_NAME, i);
        snprintf(copy_name, sizeof copy_name, COPY_NAME, i);
        if (ftruncate(copier->copies[i].file, (off_t)copier->copies[i].size) != 0 ||
            renameat(copier->folder, copy_name, copier->folder, name) != 0)
            copier->error = errno;
    }
    errno = copier->error;
    return errno ? FAIL(FLASHSTORE_IO, "cannot copy the program's memory: %m") : FLASHSTORE_OK;
}

void page_copier_close(page_copier *copier)
{
    if (!copier)
        return;
    end_workers(copier);
    close(copier->inputs[0].fd);
    close(copier->barrier);
    for (size_t i = 1; i <= copier->file_count; i++) {
        if (copier->copies[i].bytes != MAP_FAILED)
            munmap(copier->copies[i].bytes, copier->room);
        close(copier->copies[i].file);
        close(copier->inputs[i].fd);
    }
    pthread_mutex_destroy(&copier->lock);
    free(copier);
}
