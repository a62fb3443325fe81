/* Saves host memory, changes one byte, saves again, and goes back to the first snapshot.
 *
 *     cc host.c $(pkg-config --cflags --libs flashstore) -o host && ./host /tmp/my-store */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <flashstore/flashstore.h>

static uint32_t weights[4 << 20], original[4 << 20];

static void check(flashstore_status status)
{
    if (status != FLASHSTORE_OK) {
        fprintf(stderr, "%s\n", flashstore_error_message());
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    for (uint32_t i = 0; i < sizeof weights / sizeof *weights; i++)
        weights[i] = original[i] = i;

    flashstore *store;
    flashstore_lineage *lineage;
    flashstore_region region = {.name = "weights", .base = weights, .size = sizeof weights};
    check(flashstore_open(argc > 1 ? argv[1] : "memory://", NULL, &store));
    check(flashstore_lineage_open(store, "example", &lineage));
    check(flashstore_region_add(lineage, &region));

    uint64_t first;
    check(flashstore_save(lineage, NULL, &first));
    weights[1000] ^= 1;
    check(flashstore_save(lineage, NULL, NULL));
    printf("the second save stored %" PRIu64 " of %zu bytes\n",
           flashstore_lineage_stats(lineage)->moved_bytes, sizeof weights);

    memset(weights, 0, sizeof weights);
    check(flashstore_restore(lineage, first, NULL));
    bool same = memcmp(weights, original, sizeof weights) == 0;
    printf("generation %" PRIu64 " came back %s\n", first, same ? "intact" : "WRONG");

    flashstore_lineage_close(lineage);
    flashstore_close(store);
    return same ? EXIT_SUCCESS : EXIT_FAILURE;
}
