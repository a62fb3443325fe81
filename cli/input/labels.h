/* Labels as they are typed: NAME=VALUE. The library checks the names and values. */
#ifndef CLI_INPUT_LABELS_H
#define CLI_INPUT_LABELS_H

#include "failure.h"

/* Zeroed, it is empty. It points into itself, so it must not move. */
typedef struct typed_labels {
    size_t count;
    flashstore_label items[FLASHSTORE_MAX_LABELS];
    /* A name that is too long stays too long, so that the library refuses it. */
    char names[FLASHSTORE_MAX_LABELS][FLASHSTORE_MAX_LABEL_NAME_BYTES + 2];
} typed_labels;

/* `typed` must outlive the labels. NAME= stands for removing a label, and is refused unless
 * `may_remove`. */
MUST_CHECK flashstore_status typed_labels_add(typed_labels *labels, const char *typed,
                                              bool may_remove);

#endif
