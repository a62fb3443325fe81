#include "tree/path.h"

#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

bool path_stays_inside(const char *path)
{
    for (;;) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length)
            return false;
        if (!path[length])
            return true;
        path += length + 1;
    }
}

size_t path_parent_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) : 0;
}

const char *path_last_component(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_was_url(const char *path)
{
    static const char scheme[] = LETTERS "0123456789+-.:";
    for (const char *part = path; *part; part += strcspn(part, "/"), part += *part == '/') {
        size_t length = strspn(part, scheme);
        if (length >= 3 && strchr(LETTERS, *part) && part[length - 1] == ':' && part[length] == '/')
            return true;
    }
    return false;
}
