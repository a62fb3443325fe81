/* What /proc/self/mountinfo holds, for a folder on the mount numbered 7. */
#include <stdio.h>
#include <string.h>
#include <sys/statfs.h>

#include "backends/folder/lifetime.h"
#include "tests/fuzz/fuzz.h"

static fuzz_bytes mounts;

FILE *__real_fopen(const char *path, const char *mode);

FILE *__wrap_fopen(const char *path, const char *mode)
{
    static char about_folder[] = "pos:\t0\nmnt_id:\t7\n";
    if (!fuzz_is_in_target())
        return __real_fopen(path, mode);
    return strstr(path, "fdinfo") ? fmemopen(about_folder, strlen(about_folder), "r")
                                  : fmemopen(mounts.data, mounts.size, "r");
}

int __wrap_fstatfs(int descriptor, struct statfs *about)
{
    (void)descriptor;
    *about = (struct statfs){0};
    return 0;
}

bool fuzz_one(fuzz_bytes input)
{
    mounts = input;
    return folder_lifetime("/") != LIFETIME_LASTING;
}

void fuzz_make_seeds(void)
{
    fuzz_seed_text("7 1 0:9 / / rw - fuse.fuse-overlayfs fuse-overlayfs rw\n");
    fuzz_seed_text("7 1 0:9 /subvolumes/a / rw master:1 - btrfs /dev/sda rw\n"
                   "8 7 8:1 /a\\040b/hosts /etc/hosts rw - ext4 /dev/sdb rw\n");
    fuzz_seed_text("7 1 8:1 /pods/1/volumes/kubernetes.io~empty-dir/a /a rw - xfs /dev/sda rw\n");
}
