/* The progress function of calls that only need to be cancellable. One in Python would wait for the
 * GIL at every report. */
#include <flashstore/status.h>

#include <stdatomic.h>

FLASHSTORE_API flashstore_progress_fn go_on_unless_set;

bool go_on_unless_set(void *flag, uint64_t done_bytes, uint64_t total_bytes)
{
    (void)done_bytes;
    (void)total_bytes;
    return !atomic_load((atomic_bool *)flag);
}
