#include "input/labels.h"

#include <stdio.h>
#include <string.h>

flashstore_status typed_labels_add(typed_labels *labels, const char *typed, bool may_remove)
{
    const char *sign = strchr(typed, '=');
    if (!sign || (!sign[1] && !may_remove))
        return FAIL_USAGE("a label is written NAME=VALUE, as in step=100, not \"%s\"", typed);
    if (labels->count == FLASHSTORE_MAX_LABELS)
        return FAIL_USAGE("a snapshot has at most %d labels", FLASHSTORE_MAX_LABELS);
    char *name = labels->names[labels->count];
    snprintf(name, sizeof *labels->names, "%.*s", (int)(sign - typed), typed);
    labels->items[labels->count++] = (flashstore_label){name, sign[1] ? sign + 1 : NULL};
    return FLASHSTORE_OK;
}
