#include "tests/backends/scratch_files.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>

#include "tests/backends/faults.h"

int scratch_set_up(void **state)
{
    faults = (fault_plan){0};
    *state = scratch_create(NULL);
    return 0;
}

int scratch_tear_down(void **state)
{
    faults = (fault_plan){0};
    scratch_remove(*state);
    return 0;
}

const char *path_in(const char *folder, const char *name)
{
    static char paths[8][PATH_MAX];
    static size_t next;
    char *path = paths[next++ % 8];
    require(strlen(folder) + 1 + strlen(name) < PATH_MAX);
    stpcpy(stpcpy(stpcpy(path, folder), "/"), name);
    return path;
}

void write_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "w");
    require(file);
    require(fwrite(bytes, 1, size, file) == size);
    require(fclose(file) == 0);
}

static size_t counted;

static int count_entry(const char *path, const struct stat *found, int kind, struct FTW *walk)
{
    (void)path, (void)kind, (void)walk;
    counted += !S_ISDIR(found->st_mode);
    return 0;
}

size_t count_files(const char *folder)
{
    counted = 0;
    require(nftw(folder, count_entry, 16, FTW_PHYS) == 0);
    return counted;
}

mode_t permissions_of(const char *path)
{
    struct stat found;
    require(stat(path, &found) == 0);
    return found.st_mode & 0777;
}
