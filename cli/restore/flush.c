#include "restore/flush.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    MOST_ONE_BY_ONE = 128
};

/* These do not pass a syncfs() on to their servers: FUSE, 9P, CIFS and SMB2. */
static const unsigned long without_syncfs[] = {0x65735546, V9FS_MAGIC, 0xff534d42, 0xfe534d42};

bool flush_goes_one_by_one(int folder, size_t count)
{
    struct statfs about;
    if (count <= MOST_ONE_BY_ONE || fstatfs(folder, &about) != 0)
        return true;
    for (size_t i = 0; i < sizeof without_syncfs / sizeof *without_syncfs; i++)
        if ((unsigned long)about.f_type == without_syncfs[i])
            return true;
    return false;
}

bool flush_one(int descriptor)
{
    return fsync(descriptor) == 0 || errno == EINVAL;
}
