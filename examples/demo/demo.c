#include "demo.h"

#include <inttypes.h>
#include <stdio.h>

#include <flashstore/flashstore.h>

#include "memory.h"
#include "mischief.h"

/* The lineage keeps the store open. */
static flashstore_status open_lineage(const model *weights, flashstore_lineage **lineage)
{
    flashstore *store;
    flashstore_options options = {.authority = "authority"};
    flashstore_status status = flashstore_open(STORE_FOLDER, &options, &store);
    if (status != FLASHSTORE_OK)
        return status;
    check(flashstore_lineage_open(store, "model", lineage));
    flashstore_close(store);
    for (size_t i = 0; i < weights->tensor_count; i++) {
        const tensor *each = &weights->tensors[i];
        flashstore_region region = {.name = each->name, .base = each->loaded, .size = each->size};
        check(flashstore_region_add(*lineage, &region));
    }
    return FLASHSTORE_OK;
}

static flashstore_status restore(const model *weights, flashstore_stats *stats)
{
    flashstore_lineage *lineage;
    flashstore_status status = open_lineage(weights, &lineage);
    if (status != FLASHSTORE_OK) {
        printf("   Refused: %s\n", flashstore_error_message());
        return status;
    }
    status = flashstore_restore(lineage, FLASHSTORE_LATEST, NULL);
    if (status != FLASHSTORE_OK)
        printf("   Refused: %s\n", flashstore_error_message());
    *stats = *flashstore_lineage_stats(lineage);
    flashstore_lineage_close(lineage);
    return status;
}

static void print_stats(const flashstore_stats *stats, const char *verb)
{
    printf("   Generation %" PRIu64 ": %.2f MB of state, %.2f MB %s, in %.1f ms.\n",
           stats->generation, (double)stats->logical_bytes / 1e6,
           (double)stats->storage_bytes / 1e6, verb, stats->seconds * 1e3);
}

void save_twice(model *weights)
{
    printf("1. Load %zu %s into %s.\n", weights->tensor_count,
           weights->tensor_count == 1 ? "region" : "tensors, a region each,", memory_describe());
    model_load(weights);

    printf("2. Save, encrypted.\n");
    flashstore_lineage *lineage;
    check(open_lineage(weights, &lineage));
    const flashstore_stats *stats = flashstore_lineage_stats(lineage);
    check(flashstore_save(lineage, NULL, NULL));
    print_stats(stats, "written");
    mischief_keep_copy();

    size_t changes = model_change(weights);
    printf("3. Change %zu scattered %s, and save again.\n", changes,
           changes == 1 ? "byte" : "bytes");
    model_load(weights);
    check(flashstore_save(lineage, NULL, NULL));
    print_stats(stats, "written");
    if (stats->page_bytes > changes << 16)
        stop("the second save stored more than the pages that changed");
    flashstore_lineage_close(lineage);
}

void restore_and_compare(model *weights)
{
    printf("4. Restore in a new process, and compare every byte.\n");
    flashstore_stats stats;
    if (restore(weights, &stats) != FLASHSTORE_OK)
        stop("a good store was refused");
    print_stats(&stats, "read");
    model_change(weights);
    model_compare(weights);
    printf("   All %" PRIu64 " bytes are the same.\n", stats.logical_bytes);
}

void refuse_bad_storage(model *weights)
{
    flashstore_stats stats;
    printf("5. Flip one bit in the storage, and restore.\n");
    mischief_flip_bit();
    if (restore(weights, &stats) != FLASHSTORE_DAMAGED)
        stop("the tampered store was not refused as damaged");

    printf("6. Roll the storage back to generation 1, and restore.\n");
    mischief_roll_back();
    if (restore(weights, &stats) != FLASHSTORE_ROLLED_BACK)
        stop("the old store was not refused as rolled back");
}
