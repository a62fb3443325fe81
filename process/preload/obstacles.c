#include "process/preload/obstacles.h"

#include <stdlib.h>

#include "process/preload/blocks.h"

typedef struct obstacle {
    struct obstacle *next;
    uint64_t key;
    const char *what;
} obstacle;

static obstacle *obstacles;

/* Without memory to note it, the driver will refuse it later. */
void obstacles_add(uint64_t key, const char *what)
{
    obstacles_remove(key);
    obstacle *added = malloc(sizeof *added);
    if (added) {
        *added = (obstacle){obstacles, key, what};
        obstacles = added;
    }
}

void obstacles_remove(uint64_t key)
{
    obstacle **link = &obstacles;
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    obstacle *removed = *link;
    if (removed)
        *link = removed->next;
    free(removed);
}

const char *obstacles_first(void)
{
    for (const block *each = blocks; each; each = each->next)
        if (each->is_exported)
            return SHARED_MEMORY;
    return obstacles ? obstacles->what : NULL;
}
