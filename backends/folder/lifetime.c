#include "backends/folder/lifetime.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

/* The folder or, while it is missing, the one that it would be made in. -1 if there is none. */
static int open_nearest(const char *path)
{
    char partial[PATH_MAX];
    snprintf(partial, sizeof partial, "%s/", path);
    for (char *slash; (slash = strrchr(partial, '/')); *slash = '\0') {
        slash[1] = '\0';
        int folder = open(partial, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (folder >= 0)
            return folder;
    }
    return -1;
}

/* statx() has this only from Linux 5.8 on. */
static long mount_id_of(int folder)
{
    char line[128];
    snprintf(line, sizeof line, "/proc/self/fdinfo/%d", folder);
    FILE *about = fopen(line, "re");
    long id = -1;
    while (about && id < 0 && fgets(line, sizeof line, about))
        if (strncmp(line, "mnt_id:", 7) == 0)
            id = strtol(line + 7, NULL, 10);
    if (about)
        fclose(about);
    return id;
}

typedef struct mount_entry {
    long id;
    const char *root; /* the folder of its file system that is mounted */
    const char *point;
    const char *type;
} mount_entry;

/* A line of mountinfo, as proc(5) has it. Spaces within its fields are escaped. */
static bool parse_mount(char *line, mount_entry *entry)
{
    char *fields[5], *type = strstr(line, " - ");
    if (!type)
        return false;
    *type = '\0';
    type += 3;
    for (size_t i = 0; i < 5; i++)
        if (!(fields[i] = strsep(&line, " ")))
            return false;
    *entry = (mount_entry){strtol(fields[0], NULL, 10), fields[3], fields[4], strsep(&type, " ")};
    return true;
}

/* A container's root can be of any type, but its runtime mounts /etc/hosts on top of it. */
static lifetime lifetime_of_mount(long id)
{
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    if (!mounts)
        return LIFETIME_LASTING;
    bool is_empty_dir = false, is_overlay = false, is_root = false, is_in_container = false;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, mounts) > 0) {
        mount_entry entry;
        if (!parse_mount(line, &entry))
            continue;
        is_in_container |= strcmp(entry.point, "/etc/hosts") == 0;
        if (entry.id != id)
            continue;
        is_empty_dir = strstr(entry.root, "/kubernetes.io~empty-dir/") != NULL;
        is_overlay = strstr(entry.type, "overlay") || strcmp(entry.type, "aufs") == 0;
        is_root = strcmp(entry.point, "/") == 0;
    }
    free(line);
    fclose(mounts);
    if (is_empty_dir)
        return LIFETIME_POD;
    return is_overlay || (is_root && is_in_container) ? LIFETIME_CONTAINER : LIFETIME_LASTING;
}

lifetime folder_lifetime(const char *path)
{
    int folder = open_nearest(path);
    if (folder < 0)
        return LIFETIME_LASTING;
    struct statfs about = {0};
    (void)fstatfs(folder, &about);
    lifetime found = about.f_type == TMPFS_MAGIC || about.f_type == RAMFS_MAGIC ? LIFETIME_MEMORY
                     : about.f_type == OVERLAYFS_SUPER_MAGIC
                         ? LIFETIME_CONTAINER
                         : lifetime_of_mount(mount_id_of(folder));
    close(folder);
    return found;
}
