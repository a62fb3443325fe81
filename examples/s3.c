/* Snapshots memory to S3 on one machine, and restores it on another. The second needs only the
 * exported key, and credentials that can read. Both take S3's settings from the AWS_* variables.
 *
 *     cc s3.c $(pkg-config --cflags --libs flashstore) -o s3
 *     ./s3 save s3://BUCKET/PREFIX store.key       then carry store.key over, as the secret it is
 *     ./s3 restore s3://BUCKET/PREFIX store.key */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <flashstore/flashstore.h>

static uint32_t weights[4 << 20];

static void check(flashstore_status status)
{
    if (status != FLASHSTORE_OK) {
        fprintf(stderr, "%s\n", flashstore_error_message());
        exit(EXIT_FAILURE);
    }
}

static void check_file(bool succeeded, const char *path)
{
    if (!succeeded) {
        perror(path);
        exit(EXIT_FAILURE);
    }
}

static flashstore_lineage *open_weights(flashstore *store)
{
    flashstore_lineage *lineage;
    flashstore_region region = {.name = "weights", .base = weights, .size = sizeof weights};
    check(flashstore_lineage_open(store, "example", &lineage));
    check(flashstore_region_add(lineage, &region));
    return lineage;
}

static bool save(const char *location, const char *key_path)
{
    for (uint32_t i = 0; i < sizeof weights / sizeof *weights; i++)
        weights[i] = i;

    flashstore *store;
    uint64_t generation;
    check(flashstore_open(location, NULL, &store));
    flashstore_lineage *lineage = open_weights(store);
    check(flashstore_save(lineage, NULL, &generation));
    printf("saved generation %" PRIu64 "\n", generation);

    /* The key carries the store's root, so the server cannot offer its holder an older state. */
    char *key;
    check(flashstore_key_export(store, &key));
    int file = open(key_path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    check_file(file >= 0 && !fchmod(file, 0600), key_path); /* it may have been there before */
    check_file(write(file, key, strlen(key)) == (ssize_t)strlen(key) && !close(file), key_path);
    flashstore_key_free(key);
    flashstore_lineage_close(lineage);
    flashstore_close(store);
    return true;
}

static bool restore(const char *location, const char *key_path)
{
    static char key[1 << 17];
    int file = open(key_path, O_RDONLY);
    check_file(file >= 0 && read(file, key, sizeof key - 1) >= 0 && !close(file), key_path);
    /* This machine's authority keeps the key, so once would do. */
    check(flashstore_key_import(location, NULL, key));

    flashstore *store;
    flashstore_options options = {.mode = FLASHSTORE_OPEN_READ_ONLY};
    check(flashstore_open(location, &options, &store));
    flashstore_lineage *lineage = open_weights(store);
    check(flashstore_restore(lineage, FLASHSTORE_LATEST, NULL));

    bool same = true;
    for (uint32_t i = 0; i < sizeof weights / sizeof *weights; i++)
        same = same && weights[i] == i;
    printf("generation %" PRIu64 " came back %s\n", flashstore_lineage_stats(lineage)->generation,
           same ? "intact" : "WRONG");
    flashstore_lineage_close(lineage);
    flashstore_close(store);
    return same;
}

int main(int argc, char **argv)
{
    bool saves = argc == 4 && strcmp(argv[1], "save") == 0;
    if (!saves && (argc != 4 || strcmp(argv[1], "restore") != 0)) {
        fprintf(stderr, "usage: %s save|restore s3://BUCKET/PREFIX KEY_FILE\n", argv[0]);
        return 2;
    }
    return (saves ? save : restore)(argv[2], argv[3]) ? EXIT_SUCCESS : EXIT_FAILURE;
}
