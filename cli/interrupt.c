#include "interrupt.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>

static atomic_llong first_signal_ms;

static void note_signal(int number)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long long now_ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000 + 1;

    /* timeout(1) sends its signal twice in a row, which must not cut the cleaning up short. */
    long long first_ms = 0;
    if (!atomic_compare_exchange_strong(&first_signal_ms, &first_ms, now_ms) &&
        now_ms - first_ms > 1000) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

void interrupt_catch(void)
{
    const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction inherited;
        if (sigaction(numbers[i], NULL, &inherited) == 0 && inherited.sa_handler == SIG_IGN)
            continue;
        struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
        sigaction(numbers[i], &action, NULL);
    }
}

flashstore_status interrupt_check(void)
{
    if (atomic_load(&first_signal_ms) != 0)
        return FAIL(FLASHSTORE_CANCELLED, "cancelled by a signal");
    return FLASHSTORE_OK;
}
