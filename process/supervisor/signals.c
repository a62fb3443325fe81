#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "process/supervisor/internal.h"

flashstore_status signals_catch(supervisor *self)
{
    const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH};
    sigset_t caught;
    sigemptyset(&caught);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction inherited;
        if (sigaction(numbers[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaddset(&caught, numbers[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    pthread_sigmask(SIG_BLOCK, &caught, NULL);
    self->signals = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
    return self->signals >= 0 ? FLASHSTORE_OK : FAIL(FLASHSTORE_IO, "cannot catch signals: %m");
}

/* A terminal signals a whole process group, and kill(1) one process. */
void signals_pass_on(supervisor *self)
{
    for (struct signalfd_siginfo sent; read(self->signals, &sent, sizeof sent) == sizeof sent;) {
        int number = (int)sent.ssi_signo;
        if (number == SIGTERM)
            self->is_terminating = true;
        else
            program_signal(&self->program, number, sent.ssi_code == SI_KERNEL);
        if (number == SIGINT || number == SIGQUIT)
            self->is_interrupted = self->is_ending = true;
    }
}

/* The supervisor sends init no signal, so one that both have got was sent to every process. */
flashstore_status signals_check_broadcast(const supervisor *self)
{
    const int numbers[] = {SIGINT, SIGQUIT, SIGTERM};
    sigset_t waiting;
    sigpending(&waiting);
    if (self->is_terminating)
        sigaddset(&waiting, SIGTERM);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (sigismember(&waiting, numbers[i]) && tree_has_pending(self->program.init, numbers[i]))
            return FAIL(FLASHSTORE_CANCELLED,
                        "all its processes were told to end, so it may be shutting down: signal "
                        "only flashstore run, as systemd does with KillMode=mixed");
    return FLASHSTORE_OK;
}

void signals_release(supervisor *self)
{
    while (read(self->signals, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) > 0)
        continue;
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
}

bool signals_allow_progress(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    (void)context;
    (void)done_bytes;
    (void)total_bytes;
    sigset_t waiting;
    sigpending(&waiting);
    return !sigismember(&waiting, SIGINT) && !sigismember(&waiting, SIGTERM) &&
           !sigismember(&waiting, SIGHUP);
}
