#include "process/preload/forks.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "process/preload/blocks.h"
#include "process/preload/gate.h"

static const char device[] = "/dev/nvidia";

/* The addresses stay taken, so that a stray use of them is a fault. */
static void drop_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, maps) > 0;) {
        const char *path = strchr(line, '/');
        char *start, *end;
        if (path && strncmp(path, device, strlen(device)) == 0 &&
            sscanf(line, "%p-%p", (void **)&start, (void **)&end) == 2)
            (void)mmap(start, (size_t)(end - start), PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
    }
    free(line);
    fclose(maps);
}

static void drop_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (const struct dirent *entry; nothing >= 0 && (entry = readdir(folder));) {
        char target[sizeof device - 1];
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target) == sizeof target &&
            memcmp(target, device, sizeof target) == 0)
            dup3(nothing, atoi(entry->d_name), O_CLOEXEC);
    }
    if (nothing >= 0)
        close(nothing);
    closedir(folder);
}

static void start_child(void)
{
    blocks = NULL;
    mappings = NULL;
    blocks_unlock();
    gate_reset();
    drop_descriptors();
    drop_mappings();
}

void forks_watch(void)
{
    pthread_atfork(blocks_lock, blocks_unlock, start_child);
}
