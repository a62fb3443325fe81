/* Arrays that grow by one item at a time. */
#ifndef CLI_ROOM_H
#define CLI_ROOM_H

#include <stdlib.h>

/* Returns the array, maybe moved, with room for an item after its `count`. Without the memory it
 * returns NULL, and the array stays as it is. */
static inline void *with_room_for_one(void *items, size_t count, size_t *capacity,
                                      size_t item_bytes)
{
    if (count < *capacity)
        return items;
    size_t grown = 2 * *capacity + 1;
    void *moved = reallocarray(items, grown, item_bytes);
    if (moved)
        *capacity = grown;
    return moved;
}

#endif
