#include "libflashstore/store/id_set.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

flashstore_status id_set_add(id_set *set, const object_id *id)
{
    object_id *copy = malloc(sizeof *copy);
    if (!copy)
        return FAIL_NO_MEMORY();
    *copy = *id;
    object_id **place = tsearch(copy, &set->tree, compare_object_ids);
    if (!place || *place != copy)
        free(copy);
    return place ? FLASHSTORE_OK : FAIL_NO_MEMORY();
}

bool id_set_has(const id_set *set, const object_id *id)
{
    return tfind(id, &set->tree, compare_object_ids);
}

void id_set_clear(id_set *set)
{
    tdestroy(set->tree, free);
    set->tree = NULL;
}
