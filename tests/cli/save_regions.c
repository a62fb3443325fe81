/* Saves a snapshot as a program would, for the command line to read:
 *
 *     save_regions STORE LINEAGE [host|blob NAME FILE]... */
#include <flashstore/flashstore.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void check(flashstore_status status)
{
    if (status == FLASHSTORE_OK)
        return;
    fprintf(stderr, "%s\n", flashstore_error_message());
    exit(EXIT_FAILURE);
}

static void add(flashstore_lineage *lineage, const char *kind, const char *name, const char *path)
{
    int file = open(path, O_RDONLY);
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    size_t size = (size_t)status.st_size;
    void *bytes = mmap(NULL, size + 1, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (strcmp(kind, "blob") == 0)
        check(flashstore_blob_set(lineage, name, bytes, size));
    else
        check(flashstore_region_add(
            lineage, &(flashstore_region){.name = name, .base = bytes, .size = size}));
}

int main(int count, char **arguments)
{
    if (count < 3 || count % 3 != 0)
        return EXIT_FAILURE;
    flashstore *store;
    flashstore_lineage *lineage;
    check(flashstore_open(arguments[1], NULL, &store));
    check(flashstore_lineage_open(store, arguments[2], &lineage));
    for (int i = 3; i < count; i += 3)
        add(lineage, arguments[i], arguments[i + 1], arguments[i + 2]);
    check(flashstore_save(lineage, NULL, NULL));
    flashstore_lineage_close(lineage);
    flashstore_close(store);
    return EXIT_SUCCESS;
}
