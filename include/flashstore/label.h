/* Labels and pins. A label is a short text that says what a snapshot is, such as its step or its
 * loss. Retention keeps a pinned snapshot, and nothing forgets it until it is unpinned.
 *
 * Both are sealed in the catalog, so a listing has them without reading any snapshot. A copy takes
 * those that the snapshot has then, and from there on each store's are its own. */
#ifndef FLASHSTORE_LABEL_H
#define FLASHSTORE_LABEL_H

#include <flashstore/lineage.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FLASHSTORE_MAX_LABELS 16
#define FLASHSTORE_MAX_LABEL_NAME_BYTES 63
#define FLASHSTORE_MAX_LABEL_VALUE_BYTES 255

typedef struct flashstore_label {
    const char *name;  /* of printable ASCII, with no space and no `=` */
    const char *value; /* UTF-8, and not empty; NULL removes the label */
} flashstore_label;

/* Gives the lineage's next snapshot these labels, and maybe a pin, in the same commit. It replaces
 * an earlier call, and may come at any time until that commit, also during a checkpoint. The
 * snapshot after that starts with none again.
 *
 * A rank's labels go into its next part. The group's snapshot has those of all its parts, and is
 * pinned if any part is. Its commit is refused if two parts give one name different values. */
FLASHSTORE_CHECKED flashstore_status flashstore_lineage_label(flashstore_lineage *lineage,
                                                              const flashstore_label *labels,
                                                              size_t label_count, bool is_pinned);

/* Adds, replaces or removes labels of a listed snapshot, in one commit. Its others stay. */
FLASHSTORE_CHECKED flashstore_status flashstore_relabel(flashstore *store, const char *lineage,
                                                        uint64_t generation,
                                                        const flashstore_label *labels,
                                                        size_t label_count);

/* Pins or unpins a listed snapshot. Unpinning forgets nothing: the next retention decides. */
FLASHSTORE_CHECKED flashstore_status flashstore_pin(flashstore *store, const char *lineage,
                                                    uint64_t generation, bool is_pinned);

#ifdef __cplusplus
}
#endif

#endif
