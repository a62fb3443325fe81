/* The components of a path, as text. Nothing here asks the file system. */
#ifndef CLI_TREE_PATH_H
#define CLI_TREE_PATH_H

#include <stdbool.h>
#include <stddef.h>

/* Whether `path` is relative and has no empty, "." or ".." component. */
bool path_stays_inside(const char *path);

/* The length of what comes before the last slash; 0 if there is none. */
size_t path_parent_length(const char *path);

const char *path_last_component(const char *path);

/* Whether it is a URL, or what a path library makes of one, such as /cwd/s3:/bucket. */
bool path_was_url(const char *path);

#endif
