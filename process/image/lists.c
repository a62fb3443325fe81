#include "process/image/lists.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

flashstore_status list_open(int folder, const char *name, bool writes, FILE **list)
{
    int file =
        openat(folder, name, O_CLOEXEC | (writes ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY), 0600);
    if (file < 0)
        return FAIL(FLASHSTORE_NOT_FOUND, "cannot open %s: %m", name);
    if ((*list = fdopen(file, writes ? "w" : "r")))
        return FLASHSTORE_OK;
    close(file);
    return FAIL_NO_MEMORY();
}

flashstore_status list_close(FILE *list, flashstore_status so_far)
{
    bool has_failed = ferror(list);
    if ((fclose(list) != 0 || has_failed) && so_far == FLASHSTORE_OK)
        return FAIL(FLASHSTORE_IO, "cannot list the program's files: %m");
    return so_far;
}

flashstore_status list_visit(int folder, const char *name,
                             flashstore_status (*visit)(void *, const char *), void *context)
{
    FILE *list;
    TRY(list_open(folder, name, false, &list));
    flashstore_status status = FLASHSTORE_OK;
    char *line = NULL;
    for (size_t room = 0; status == FLASHSTORE_OK && getline(&line, &room, list) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        status = visit(context, line);
    }
    free(line);
    fclose(list);
    return status;
}

typedef struct visitor {
    flashstore_status (*visit)(void *, const mapped_file *);
    void *context;
} visitor;

static flashstore_status visit_mapping(void *context, const char *line)
{
    const visitor *self = context;
    char rights[5];
    unsigned device_major, device_minor;
    unsigned long inode;
    int path = 0;
    if (sscanf(line, "%*s %4s %*s %x:%x %lu %n", rights, &device_major, &device_minor, &inode,
               &path) != 4 ||
        line[path] != '/')
        return FLASHSTORE_OK;
    return self->visit(self->context,
                       &(mapped_file){.is_code = rights[2] == 'x' && rights[3] == 'p',
                                      .is_shared_for_writing = rights[1] == 'w' && rights[3] == 's',
                                      .device = makedev(device_major, device_minor),
                                      .inode = inode,
                                      .path = line + path});
}

flashstore_status mapped_files_visit(const process_tree *tree,
                                     flashstore_status (*visit)(void *, const mapped_file *),
                                     void *context)
{
    for (size_t i = 0; i < tree->count; i++) {
        char path[48];
        snprintf(path, sizeof path, "/proc/%d/maps", tree->items[i].pid);
        flashstore_status status =
            list_visit(AT_FDCWD, path, visit_mapping, &(visitor){visit, context});
        if (status != FLASHSTORE_NOT_FOUND)
            TRY(status);
    }
    return FLASHSTORE_OK;
}
