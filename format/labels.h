/* A snapshot's labels and its pin, as catalog entries and parts store them. */
#ifndef FORMAT_LABELS_H
#define FORMAT_LABELS_H

#include <flashstore/snapshot.h>

#include "format/cursor.h"

/* This bit of a stored rank count says that labels follow the entry or the part. */
#define HAS_LABELS UINT32_C(0x80000000)

/* Zeroed, it is empty. The labels are in the order in which they were first given. */
typedef struct label_set {
    bool is_pinned;
    size_t count;
    struct owned_label {
        char name[FLASHSTORE_MAX_LABEL_NAME_BYTES + 1];
        char value[FLASHSTORE_MAX_LABEL_VALUE_BYTES + 1];
    } items[FLASHSTORE_MAX_LABELS];
    flashstore_label lent[FLASHSTORE_MAX_LABELS]; /* see label_set_lend() */
} label_set;

/* Adds, replaces or removes each label in turn. FLASHSTORE_INVALID names the first that breaks a
 * rule of flashstore/label.h, and those before it stay. */
MUST_CHECK flashstore_status label_set_change(label_set *set, const flashstore_label *labels,
                                              size_t count);

/* Adds the labels and the pin of `other`. FLASHSTORE_INVALID if the two disagree on a value. */
MUST_CHECK flashstore_status label_set_merge(label_set *set, const label_set *other);

/* Makes the set a copy of the labels and the pin of `info`, which must be valid. */
void label_set_take(label_set *set, const flashstore_snapshot_info *info);

/* Gives `info` the set's labels and pin. They are valid until the set changes or moves. */
void label_set_lend(label_set *set, flashstore_snapshot_info *info);

/* Returns HAS_LABELS if there is a label or a pin to store, and otherwise 0. */
uint32_t label_set_flag(const label_set *set);

/* Encodes nothing unless the set has that flag. */
void label_set_encode(encoder *out, const label_set *set);

/* Reads nothing, and leaves the set empty, unless `stored_rank_count` has the flag. */
void label_set_decode(decoder *in, uint32_t stored_rank_count, label_set *set);

#endif
