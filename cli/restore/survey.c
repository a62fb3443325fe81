#include "restore/survey.h"

#include "interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static bool examine(int parent, const char *name, struct statx *status)
{
    return statx(parent, name, AT_SYMLINK_NOFOLLOW, STATX_TYPE | STATX_MNT_ID, status) == 0;
}

static entry_placement kept_folder(int parent, const char *name, const struct statx *status,
                                   size_t index)
{
    return (entry_placement){.kind = PLACEMENT_KEPT,
                             .host = index,
                             .writable = faccessat(parent, name, W_OK, AT_EACCESS) == 0,
                             .mount = status->stx_mask & STATX_MNT_ID ? status->stx_mnt_id : 0,
                             .device = makedev(status->stx_dev_major, status->stx_dev_minor)};
}

static bool can_serve(const entry_placement *host, const entry_placement *folder)
{
    return host->writable && host->mount == folder->mount && host->device == folder->device;
}

static flashstore_status place(folder_cursor *folders, const file_tree *plan, size_t index,
                               bool force, entry_placement *placements)
{
    const tree_entry *entry = &plan->entries[index];
    size_t parent_length = path_parent_length(entry->path);
    const tree_entry *parent_entry = tree_find(plan, entry->path, parent_length);
    const entry_placement *above =
        &placements[parent_entry ? (size_t)(parent_entry - plan->entries) : plan->count];
    entry_placement *own = &placements[index];
    if (above->kind != PLACEMENT_KEPT) {
        *own = (entry_placement){PLACEMENT_CARRIED, .carrier = above->carrier, .host = above->host};
        return FLASHSTORE_OK;
    }

    int parent;
    TRY(folders_reach(folders, entry->path, parent_length, &parent));
    const char *name = path_last_component(entry->path);
    *own = (entry_placement){PLACEMENT_NEW, .carrier = index, .host = above->host};
    struct statx status;
    if (!examine(parent, name, &status))
        return errno == ENOENT
                   ? FLASHSTORE_OK
                   : fail_system(errno, "cannot examine %s/%s", folders->top_path, entry->path);

    if (!S_ISDIR(status.stx_mode)) {
        own->kind = PLACEMENT_REPLACING;
        if (force)
            return FLASHSTORE_OK;
        return FAIL(FLASHSTORE_EXISTS,
                    "%s/%s exists already, so nothing was restored: --force replaces it",
                    folders->top_path, entry->path);
    }
    if (!entry_is_folder(entry))
        return FAIL(FLASHSTORE_EXISTS,
                    "%s/%s is a folder where the snapshot has a file, so nothing was restored: "
                    "move it away, since even --force removes no folder",
                    folders->top_path, entry->path);
    *own = kept_folder(parent, name, &status, index);
    if (can_serve(&placements[above->host], own))
        own->host = above->host;
    return FLASHSTORE_OK;
}

flashstore_status survey_destination(folder_cursor *folders, const file_tree *plan, bool force,
                                     entry_placement *placements)
{
    struct statx status;
    if (!examine(folders->top, ".", &status))
        return fail_system(errno, "cannot examine %s", folders->top_path);
    placements[plan->count] = kept_folder(folders->top, ".", &status, plan->count);

    for (size_t i = 0; i < plan->count; i++) {
        TRY(interrupt_check());
        TRY(place(folders, plan, i, force, placements));
    }
    return FLASHSTORE_OK;
}
