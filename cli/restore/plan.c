#include "restore/plan.h"

#include "output/text.h"
#include "tree/path.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static bool lies_in(const char *path, const char *folder, size_t folder_length)
{
    return strncmp(path, folder, folder_length) == 0 && path[folder_length] == '/';
}

static flashstore_status pick(const file_tree *contents, const char *name, bool *picked)
{
    const char *path = name;
    size_t length = strlen(path);
    const tree_entry *exact = tree_find(contents, path, length);
    if (!exact) {
        for (; length > 2 && strncmp(path, "./", 2) == 0; length -= 2)
            path += 2;
        while (length > 1 && path[length - 1] == '/')
            length--;
        exact = tree_find(contents, path, length);
    }
    if (exact && !entry_is_folder(exact) && !path[length]) {
        picked[exact - contents->entries] = true;
        return FLASHSTORE_OK;
    }

    bool found = exact && entry_is_folder(exact);
    if (found)
        picked[exact - contents->entries] = true;
    for (size_t i = 0; i < contents->count; i++)
        if (lies_in(contents->entries[i].path, path, length))
            found = picked[i] = true;
    if (!found)
        return FAIL(FLASHSTORE_NOT_FOUND,
                    "the snapshot has no \"%s\": `flashstore list STORE LINEAGE@GENERATION` shows "
                    "what it has",
                    name);
    return FLASHSTORE_OK;
}

static bool components_fit(const char *path)
{
    for (;;) {
        size_t length = strcspn(path, "/");
        if (length > NAME_MAX)
            return false;
        if (!path[length])
            return true;
        path += length + 1;
    }
}

/* Percent-encodes a name into one harmless component. It stops once that is too long to be one. */
static void flatten(const char *name, char flat[NAME_MAX + 5])
{
    bool is_dots = strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
    size_t length = 0;
    for (; *name && length <= NAME_MAX; name++) {
        if (is_dots || *name == '/' || *name == '%')
            length += (size_t)snprintf(flat + length, 4, "%%%02X", (unsigned char)*name);
        else
            flat[length++] = *name;
    }
    flat[length] = '\0';
}

/* Adds the folders above the plan's last entry. Some may be there already, and are dropped later.
 */
static flashstore_status add_folders_above(const file_tree *contents, const char *previous,
                                           file_tree *plan)
{
    const char *path = plan->entries[plan->count - 1].path;
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        size_t length = (size_t)(slash - path);
        if (lies_in(previous, path, length))
            continue;
        const tree_entry *known = tree_find(contents, path, length);
        tree_entry folder = known && entry_is_folder(known) ? *known : (tree_entry){0};
        TRY(tree_add(plan, folder, path, length, path));
    }
    return FLASHSTORE_OK;
}

static flashstore_status add_entry(const tree_entry *entry, file_tree *plan)
{
    const char *path = entry->path;
    char flat[NAME_MAX + 5];
    if (!path_stays_inside(path)) {
        flatten(path, flat);
        path = flat;
    }
    if (!*path || !components_fit(path))
        return FAIL(
            FLASHSTORE_INVALID,
            "\"%s\" is too long for a file's name: to restore other regions, name them after DIR",
            entry->path);
    if (path == flat)
        text_note("the name \"%s\" is not a plain path, so its file is \"%s\"", entry->path, flat);
    return tree_add(plan, *entry, path, strlen(path), entry->path);
}

static flashstore_status refuse_clashes(const file_tree *plan)
{
    for (size_t i = 1; i < plan->count; i++) {
        const tree_entry *first = &plan->entries[i - 1];
        const tree_entry *second = &plan->entries[i];
        if (strcmp(first->path, second->path) == 0 &&
            !(entry_is_folder(first) && entry_is_folder(second)))
            return FAIL(FLASHSTORE_INVALID,
                        "\"%s\" and \"%s\" both need the path \"%s\": restore them to different "
                        "folders, naming each after DIR",
                        first->source, second->source, first->path);
    }
    return FLASHSTORE_OK;
}

static void drop_repeated_folders(file_tree *plan)
{
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++) {
        tree_entry *entry = &plan->entries[i];
        if (kept > 0 && strcmp(plan->entries[kept - 1].path, entry->path) == 0) {
            free(entry->path);
            free(entry->source);
        } else {
            plan->entries[kept++] = *entry;
        }
    }
    plan->count = kept;
}

static flashstore_status plan_picked(const file_tree *contents, const bool *picked, file_tree *plan)
{
    const char *previous = "";
    for (size_t i = 0; i < contents->count; i++) {
        if (picked && !picked[i])
            continue;
        TRY(add_entry(&contents->entries[i], plan));
        const char *path = plan->entries[plan->count - 1].path;
        TRY(add_folders_above(contents, previous, plan));
        previous = path;
    }
    tree_sort(plan);
    TRY(refuse_clashes(plan));
    drop_repeated_folders(plan);
    return FLASHSTORE_OK;
}

flashstore_status plan_restore(const file_tree *contents, char *const *names, size_t name_count,
                               file_tree *plan)
{
    if (name_count == 0)
        return plan_picked(contents, NULL, plan);

    bool *picked = calloc(contents->count + 1, sizeof *picked);
    if (!picked)
        return FAIL_NO_MEMORY();
    flashstore_status status = FLASHSTORE_OK;
    for (size_t i = 0; i < name_count && status == FLASHSTORE_OK; i++)
        status = pick(contents, names[i], picked);
    if (status == FLASHSTORE_OK)
        status = plan_picked(contents, picked, plan);
    free(picked);
    return status;
}
