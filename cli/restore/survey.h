/* Comparing a plan with what is in DIR already. */
#ifndef CLI_RESTORE_SURVEY_H
#define CLI_RESTORE_SURVEY_H

#include "restore/folders.h"
#include "tree/tree.h"

typedef enum placement_kind {
    PLACEMENT_KEPT,      /* a folder that exists */
    PLACEMENT_NEW,       /* renamed into a folder that exists */
    PLACEMENT_REPLACING, /* likewise, over something that is not a folder */
    PLACEMENT_CARRIED    /* lies in a new folder, and moves with it */
} placement_kind;

/* Entries are known by their index in the plan, and DIR by the plan's count. */
typedef struct entry_placement {
    placement_kind kind;
    size_t carrier; /* the entry whose rename moves this one: itself, unless it is carried */
    size_t host;    /* the folder whose workspace serves this entry */
    /* Of a kept folder. */
    bool writable;
    int write_error;            /* why no file can be renamed into it, even after a chmod, or 0 */
    bool protects_others_files; /* it is sticky, and that binds us */
    uint64_t mount;
    uint64_t device;
} entry_placement;

/* Fills a placement for each entry, and one more for DIR. Writes nothing. Refuses to enter an
 * excluded folder or one that cannot be written, and to replace a folder or, without `force`,
 * anything at all. */
MUST_CHECK flashstore_status survey_destination(folder_cursor *folders, const file_tree *plan,
                                                const excluded_folders *exclusions, bool force,
                                                entry_placement *placements);

#endif
