#include "mischief.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "stop.h"

#define COPY_PREFIX "old-"
#define OPEN_FOLDERS 8
#define FOUND 1

static const char *in_copy(const char *path)
{
    static char copy[PATH_MAX];
    snprintf(copy, sizeof copy, COPY_PREFIX "%s", path);
    return copy;
}

/* Objects never change, so a link is as good as a copy. */
static int copy_entry(const char *path, const struct stat *about, int kind)
{
    (void)about;
    return kind == FTW_D ? mkdir(in_copy(path), 0700) : link(path, in_copy(path));
}

void mischief_keep_copy(void)
{
    if (ftw(STORE_FOLDER, copy_entry, OPEN_FOLDERS) != 0)
        stop("cannot copy the store: %m");
}

static int flip_bit_if_new(const char *path, const struct stat *about, int kind)
{
    (void)about;
    if (kind != FTW_F || access(in_copy(path), F_OK) == 0)
        return 0;
    uint8_t byte;
    int file = chmod(path, 0600) == 0 ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0 || pread(file, &byte, 1, 0) != 1)
        stop("cannot read %s: %m", path);
    byte ^= 1;
    if (pwrite(file, &byte, 1, 0) != 1 || close(file) != 0)
        stop("cannot change %s: %m", path);
    return FOUND;
}

void mischief_flip_bit(void)
{
    if (ftw(STORE_FOLDER "/packs", flip_bit_if_new, OPEN_FOLDERS) != FOUND)
        stop("the second save wrote no pack to tamper with");
}

void mischief_flip_kv_bit(void)
{
    if (ftw(KV_STORE_FOLDER "/kv", flip_bit_if_new, OPEN_FOLDERS) != FOUND)
        stop("the KV tier has no pack to tamper with");
}

void mischief_roll_back(void)
{
    if (rename(STORE_FOLDER, "newer-" STORE_FOLDER) != 0 ||
        rename(in_copy(STORE_FOLDER), STORE_FOLDER) != 0)
        stop("cannot roll the store back: %m");
}
