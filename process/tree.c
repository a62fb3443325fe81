#include "process/tree.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Reads the start of FOLDER/ENTRY/NAME, where ENTRY is a process or a thread. */
static bool read_text(DIR *folder, const char *entry, const char *name, char *text, size_t room)
{
    char path[300];
    snprintf(path, sizeof path, "%s/%s", entry, name);
    int file = atoi(entry) > 0 ? openat(dirfd(folder), path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    ssize_t length = read(file, text, room - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

/* The last number on the line. */
static pid_t field_of(const char *status, const char *label)
{
    const char *line = strstr(status, label);
    if (!line)
        return 0;
    const char *end = strchrnul(line + 1, '\n');
    const char *last = memrchr(line, '\t', (size_t)(end - line));
    return last ? atoi(last) : 0;
}

static flashstore_status list_all(process_tree *tree, DIR *folder)
{
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char status[16384];
        if (!read_text(folder, entry->d_name, "status", status, sizeof status) ||
            (strstr(status, "\nState:\tZ") && field_of(status, "\nThreads:") == 1))
            continue;
        tree_process found = {.pid = atoi(entry->d_name),
                              .parent = field_of(status, "\nPPid:"),
                              .inner_pid = field_of(status, "\nNSpid:")};
        found.inner_pid = found.inner_pid ? found.inner_pid : found.pid;
        const char *name = status + strlen("Name:\t");
        snprintf(found.title, sizeof found.title, "process %d (%.*s)", found.pid,
                 (int)strcspn(name, "\n"), name);
        tree_process *items = reallocarray(tree->items, tree->count + 1, sizeof *items);
        if (!items)
            return FAIL_NO_MEMORY();
        tree->items = items;
        items[tree->count++] = found;
    }
    return FLASHSTORE_OK;
}

flashstore_status tree_list(process_tree *tree, pid_t ancestor)
{
    tree->count = 0;
    DIR *folder = opendir("/proc");
    if (!folder)
        return FAIL(FLASHSTORE_IO, "cannot list /proc: %m");
    flashstore_status status = list_all(tree, folder);
    closedir(folder);

    /* The descendants move to the front, each after its parent. */
    size_t kept = 0;
    for (size_t next = 0; next <= kept; next++) {
        pid_t parent = next == 0 ? ancestor : tree->items[next - 1].pid;
        for (size_t i = kept; i < tree->count; i++) {
            tree_process each = tree->items[i];
            if (each.parent == parent) {
                tree->items[i] = tree->items[kept];
                tree->items[kept++] = each;
            }
        }
    }
    tree->count = kept;
    return status;
}

void process_tree_free(process_tree *tree)
{
    free(tree->items);
    *tree = (process_tree){0};
}

DIR *tree_open_folder(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return opendir(path);
}

int tree_next_descriptor(DIR *descriptors, const char *prefix)
{
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        char target[64] = "";
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 &&
            strncmp(target, prefix, strlen(prefix)) == 0)
            return atoi(entry->d_name);
    }
    return -1;
}

bool tree_has_descriptor(pid_t pid, const char *prefix)
{
    DIR *descriptors = tree_open_folder(pid, "fd");
    if (!descriptors)
        return false;
    bool is_found = tree_next_descriptor(descriptors, prefix) >= 0;
    closedir(descriptors);
    return is_found;
}

bool tree_has_pending(pid_t pid, int signal)
{
    DIR *folder = opendir("/proc");
    if (!folder)
        return false;
    char entry[16], status[16384];
    snprintf(entry, sizeof entry, "%d", pid);
    const char *line = read_text(folder, entry, "status", status, sizeof status)
                           ? strstr(status, "\nShdPnd:")
                           : NULL;
    closedir(folder);
    return line && (strtoull(line + strlen("\nShdPnd:"), NULL, 16) >> (signal - 1) & 1);
}

pid_t tree_find_thread(pid_t pid, const char *name)
{
    DIR *threads = tree_open_folder(pid, "task");
    if (!threads)
        return 0;
    pid_t found = 0;
    for (const struct dirent *entry; !found && (entry = readdir(threads));) {
        char line[32];
        if (!read_text(threads, entry->d_name, "comm", line, sizeof line))
            continue;
        line[strcspn(line, "\n")] = '\0';
        if (strcmp(line, name) == 0 && atoi(entry->d_name) != pid)
            found = atoi(entry->d_name);
    }
    closedir(threads);
    return found;
}
