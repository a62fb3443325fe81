#include "process/supervisor/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

static atomic_int output_error;

bool stream_is_terminal(const char *name)
{
    return strncmp(name, "tty", 3) == 0;
}

/* Whether the call that has just failed is worth another try, which it then waits for. */
static bool wait_for(int descriptor, short event)
{
    /* A job in the background may not read its terminal. */
    if (errno == EIO && descriptor == STDIN_FILENO && isatty(descriptor))
        return usleep(200000) == 0;
    return errno == EINTR ||
           (errno == EAGAIN && poll(&(struct pollfd){descriptor, event, 0}, 1, -1) >= 0);
}

static void copy_all(int from, int to)
{
    char buffer[65536];
    for (ssize_t got; (got = read(from, buffer, sizeof buffer)) != 0;) {
        if (got < 0 && !wait_for(from, POLLIN))
            return;
        for (ssize_t done = 0; done < got;) {
            ssize_t put = write(to, buffer + done, (size_t)(got - done));
            if (put < 0 && !wait_for(to, POLLOUT)) {
                if (errno != EPIPE && from != STDIN_FILENO)
                    output_error = errno;
                return;
            }
            done += put < 0 ? 0 : put;
        }
    }
}

/* The argument holds the number of the stream and our end of it, since the thread that waits for
 * input may outlive everything else. Closing that end passes on an end of file or a broken pipe. */
static void *copy_stream(void *argument)
{
    int number = (int)((intptr_t)argument % STREAM_COUNT);
    int outer = (int)((intptr_t)argument / STREAM_COUNT);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    if (number == STDIN_FILENO)
        copy_all(number, outer);
    else
        copy_all(outer, number);
    close(outer);
    return NULL;
}

/* A program writes to a terminal by lines, and to a pipe by blocks. */
static bool open_terminal(stream *self, int number, int *outer)
{
    struct termios mode;
    struct winsize size;
    if ((*outer = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 || unlockpt(*outer) != 0 ||
        (self->inner = ioctl(*outer, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        tcgetattr(self->inner, &mode) != 0)
        return false;
    if (ioctl(number, TIOCGWINSZ, &size) == 0)
        ioctl(self->inner, TIOCSWINSZ, &size);
    cfmakeraw(&mode);
    return tcsetattr(self->inner, TCSANOW, &mode) == 0;
}

static bool open_pipe(stream *self, int number, int *outer)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    self->inner = ends[number != STDIN_FILENO];
    *outer = ends[number == STDIN_FILENO];
    return true;
}

static flashstore_status open_stream(stream *self, int number, bool as_terminal)
{
    int outer = -1;
    struct stat status;
    if ((as_terminal ? open_terminal : open_pipe)(self, number, &outer) &&
        fstat(self->inner, &status) == 0 &&
        (errno = pthread_create(&self->copier, NULL, copy_stream,
                                (void *)((intptr_t)outer * STREAM_COUNT + number))) == 0) {
        if (as_terminal)
            snprintf(self->name, sizeof self->name, "tty[%lx:%lx]", status.st_rdev, status.st_dev);
        else
            snprintf(self->name, sizeof self->name, "pipe:[%lu]", status.st_ino);
        self->has_copier = number != STDIN_FILENO;
        if (!self->has_copier)
            pthread_detach(self->copier);
        return FLASHSTORE_OK;
    }
    flashstore_fail(FLASHSTORE_IO, "cannot make the program's standard streams: %m");
    close(outer);
    return FLASHSTORE_IO;
}

static bool needs_own_stream(int number)
{
    struct stat ours, output;
    if (number == STDOUT_FILENO || fstat(number, &ours) != 0)
        return true;
    if (number == STDIN_FILENO)
        return !S_ISREG(ours.st_mode) || ours.st_nlink == 0;
    return fstat(STDOUT_FILENO, &output) != 0 || ours.st_dev != output.st_dev ||
           ours.st_ino != output.st_ino;
}

flashstore_status streams_open(stream streams[STREAM_COUNT], const char *const *former)
{
    for (int number = 0; number < STREAM_COUNT; number++)
        if (former ? *former[number] : needs_own_stream(number))
            TRY(open_stream(&streams[number], number,
                            former ? stream_is_terminal(former[number])
                                   : number != STDIN_FILENO && isatty(number)));
    return FLASHSTORE_OK;
}

void streams_for_child(const stream streams[STREAM_COUNT], int descriptors[STREAM_COUNT])
{
    for (int number = 0; number < STREAM_COUNT; number++)
        descriptors[number] = streams[number].inner;
    if (!*streams[STDERR_FILENO].name)
        descriptors[STDERR_FILENO] = descriptors[STDOUT_FILENO];
}

void streams_hand_over(stream streams[STREAM_COUNT])
{
    for (int number = 0; number < STREAM_COUNT; number++) {
        if (streams[number].inner > 0)
            close(streams[number].inner);
        streams[number].inner = 0;
    }
}

void streams_close(stream streams[STREAM_COUNT])
{
    streams_hand_over(streams);
    for (int number = 0; number < STREAM_COUNT; number++) {
        if (streams[number].has_copier)
            pthread_join(streams[number].copier, NULL);
        streams[number].has_copier = false;
    }
}

flashstore_status streams_outcome(void)
{
    errno = output_error;
    return errno ? FAIL(FLASHSTORE_IO, "cannot write the program's output: %m") : FLASHSTORE_OK;
}
