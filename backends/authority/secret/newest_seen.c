#include "backends/authority/secret/newest_seen.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/folder/folder.h"

/* The file is a line of four numbers, each of 16 hexadecimal digits. */
enum {
    FIELDS = 4,
    FIELD_BYTES = 17,
    LINE_BYTES = FIELDS * FIELD_BYTES
};

newest_seen newest_seen_load(const char *path)
{
    char line[LINE_BYTES + 1] = "";
    int file = openat(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0);
    if (file >= 0) {
        IGNORE(TEMP_FAILURE_RETRY(read(file, line, LINE_BYTES)));
        close(file);
    }
    uint64_t fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++) {
        char *end;
        fields[i] = strtoull(line + i * FIELD_BYTES, &end, 16);
        if (end != line + (i + 1) * FIELD_BYTES - 1)
            return (newest_seen){0};
    }
    return (newest_seen){fields[0], fields[1], fields[2], fields[3] != 0};
}

static int create_draft(const char *path, char draft[PATH_MAX])
{
    return snprintf(draft, PATH_MAX, "%s.XXXXXX", path) < PATH_MAX ? mkostemp(draft, O_CLOEXEC)
                                                                   : -1;
}

void newest_seen_store(const char *path, const newest_seen *seen)
{
    char draft[PATH_MAX], line[LINE_BYTES + 1];
    int file = create_draft(path, draft);
    if (file < 0 && errno == ENOENT) {
        *strrchr(draft, '/') = '\0';
        if (folder_create(draft, FOLDER_PRIVATE) == 0)
            file = create_draft(path, draft);
    }
    if (file < 0)
        return;
    snprintf(line, sizeof line, "%016" PRIx64 " %016" PRIx64 " %016" PRIx64 " %016x\n",
             seen->origin, seen->count, seen->version, (unsigned)seen->is_blank);
    int error = file_write_all(file, line, LINE_BYTES);
    if (file_close(file) != 0 || error || rename(draft, path) != 0)
        (void)unlink(draft);
}
