/* The driver closes a client's descriptors as it saves the context, and needs as many again to
 * restore it. Meanwhile a server goes on accepting connections; see preload/connections.c too. */
#include <inttypes.h>
#include <stdlib.h>

#include "process/gpu/internal.h"

enum {
    /* For the agent, and for the driver's descriptors that are not of its devices. */
    SPARE_DESCRIPTORS = 64,
    BEYOND_HARD_LIMIT = 8192
};

/* How many numbers from `first` to below `limit` are not in use. */
static rlim_t count_free(pid_t pid, rlim_t first, rlim_t limit)
{
    rlim_t count = limit - first;
    DIR *descriptors = tree_open_folder(pid, "fd");
    if (!descriptors)
        return count;
    for (const struct dirent *entry; (entry = readdir(descriptors));)
        count -= *entry->d_name != '.' && strtoul(entry->d_name, NULL, 10) - first < limit - first;
    closedir(descriptors);
    return count;
}

static rlim_t count_needed(pid_t pid)
{
    rlim_t count = SPARE_DESCRIPTORS;
    DIR *descriptors = tree_open_folder(pid, "fd");
    if (!descriptors)
        return count;
    while (tree_next_descriptor(descriptors, DRIVER_DEVICES) >= 0)
        count++;
    closedir(descriptors);
    return count;
}

static struct rlimit limit_of(const client *self)
{
    struct rlimit limit = {0};
    prlimit(self->process.pid, RLIMIT_NOFILE, NULL, &limit);
    return limit;
}

static bool set_limit(client *self, rlim_t soft, rlim_t hard)
{
    struct rlimit former;
    if (prlimit(self->process.pid, RLIMIT_NOFILE, &(struct rlimit){soft, hard}, &former) != 0)
        return false;
    if (self->descriptor_limit.rlim_max == 0)
        self->descriptor_limit = former;
    return true;
}

static flashstore_status check_room(const client *self, rlim_t first, rlim_t limit)
{
    if (limit == 0 || count_free(self->process.pid, first, limit) >= self->needed_descriptors)
        return FLASHSTORE_OK;
    return FAIL(FLASHSTORE_IO,
                "%s is too near its hard limit of %" PRIu64 " descriptors, of which a wake takes "
                "%" PRIu64 ": let it close some, or raise ulimit -Hn",
                self->process.title, (uint64_t)limit, (uint64_t)self->needed_descriptors);
}

/* New descriptors get numbers below the soft limit, so those above are kept for the wake. poll()
 * refuses more descriptors than that limit, so it stays above the number that are open. */
static rlim_t ceiling_of(const client *self, struct rlimit limit)
{
    rlim_t ceiling = limit.rlim_max - count_free(self->process.pid, 0, limit.rlim_max);
    ceiling += SPARE_DESCRIPTORS / 4;
    ceiling = ceiling > limit.rlim_max / 2 ? ceiling : limit.rlim_max / 2;
    return ceiling < limit.rlim_cur ? ceiling : limit.rlim_cur;
}

flashstore_status gpu_plan_descriptors(gpu_state *state)
{
    for (client *each = state->clients; each; each = each->next) {
        struct rlimit limit = limit_of(each);
        each->needed_descriptors = count_needed(each->process.pid);
        TRY(check_room(each, ceiling_of(each, limit), limit.rlim_max));
    }
    return FLASHSTORE_OK;
}

void gpu_reserve_descriptors(gpu_state *state)
{
    for (client *each = state->clients; each; each = each->next) {
        struct rlimit limit = limit_of(each);
        set_limit(each, ceiling_of(each, limit), limit.rlim_max);
    }
}

flashstore_status gpu_check_descriptors(const gpu_state *state)
{
    for (const client *each = state->clients; each; each = each->next)
        TRY(check_room(each, 0, limit_of(each).rlim_max));
    return FLASHSTORE_OK;
}

/* Only a privileged supervisor can raise the hard limit. */
void client_raise_limit(client *self)
{
    rlim_t hard = limit_of(self).rlim_max;
    if (!set_limit(self, hard + BEYOND_HARD_LIMIT, hard + BEYOND_HARD_LIMIT))
        set_limit(self, hard, hard);
}

void client_restore_limit(client *self)
{
    if (self->descriptor_limit.rlim_max > 0)
        prlimit(self->process.pid, RLIMIT_NOFILE, &self->descriptor_limit, NULL);
    self->descriptor_limit = (struct rlimit){0};
}
