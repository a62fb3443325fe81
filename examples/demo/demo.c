#include "demo.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include <flashstore/flashstore.h>

#include "memory.h"
#include "mischief.h"

#define LIVE_STORE_FOLDER "live-store"
#define WRITE_INTERVAL_MICROSECONDS 1000

static void add_regions(flashstore_lineage *lineage, const model *tensors)
{
    for (size_t i = 0; i < tensors->tensor_count; i++) {
        const tensor *each = &tensors->tensors[i];
        flashstore_region region = {.name = each->name, .base = each->loaded, .size = each->size};
        check(flashstore_region_add(lineage, &region));
    }
}

/* The lineage keeps the store open. */
static flashstore_status open_lineage(const char *folder, const model *weights,
                                      flashstore_lineage **lineage)
{
    flashstore *store;
    flashstore_options options = {.authority = "authority"};
    flashstore_status status = flashstore_open(folder, &options, &store);
    if (status != FLASHSTORE_OK)
        return status;
    check(flashstore_lineage_open(store, "model", lineage));
    flashstore_close(store);
    add_regions(*lineage, weights);
    return FLASHSTORE_OK;
}

static flashstore_status restore(const model *weights, flashstore_stats *stats)
{
    flashstore_lineage *lineage;
    flashstore_status status = open_lineage(STORE_FOLDER, weights, &lineage);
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
    flashstore_lineage *lineage = NULL;
    check(open_lineage(STORE_FOLDER, weights, &lineage));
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
    if (stats->moved_bytes > changes << 16)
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

static flashstore_lineage *open_live_lineage(const model *weights, const model *cache)
{
    flashstore_lineage *lineage = NULL;
    check(open_lineage(LIVE_STORE_FOLDER, weights, &lineage));
    add_regions(lineage, cache);
    return lineage;
}

/* Returns the number of writes. The last comes after the background is done, so that the cut always
 * has something to stage, and the snapshot something to leave out. */
static unsigned write_until_ready(const model *cache, const flashstore_checkpoint *checkpoint)
{
    unsigned writes = 0;
    for (bool ready = false; !ready; writes++) {
        usleep(WRITE_INTERVAL_MICROSECONDS);
        ready = flashstore_checkpoint_ready(checkpoint);
        model_scribble(cache);
    }
    return writes;
}

static void checkpoint_beside_writer(const model *weights, model *cache)
{
    flashstore_lineage *lineage = open_live_lineage(weights, cache);
    flashstore_checkpoint *checkpoint;
    check(flashstore_checkpoint_begin(lineage, NULL, &checkpoint));
    unsigned writes_before = write_until_ready(cache, checkpoint);
    model_expect_loaded(cache);
    check(flashstore_checkpoint_cut(checkpoint, NULL));
    unsigned writes_after = write_until_ready(cache, checkpoint);
    check(flashstore_checkpoint_commit(checkpoint, NULL));

    const flashstore_stats *stats = flashstore_lineage_stats(lineage);
    printf("   Pre-copy: %.2f MB stored; rounds: %" PRIu64 "; writes meanwhile: %u.\n",
           (double)stats->precopy_bytes / 1e6, stats->rounds, writes_before);
    printf("   The cut: a pause of %.2f ms, %.2f MB staged; writes until the commit: %u.\n",
           stats->pause_seconds * 1e3, (double)stats->staged_bytes / 1e6, writes_after);
    flashstore_lineage_close(lineage);
}

void checkpoint_live(model *weights)
{
    printf("7. Checkpoint the weights and a KV cache, while a writer keeps changing the cache.\n");
    model cache = model_generate_cache();
    model_load(weights);
    model_load(&cache);
    checkpoint_beside_writer(weights, &cache);

    printf("8. Restore into new memory, and compare with a plain copy taken at the cut.\n");
    model_unload(weights);
    model_unload(&cache);
    flashstore_lineage *lineage = open_live_lineage(weights, &cache);
    check(flashstore_restore(lineage, FLASHSTORE_LATEST, NULL));
    model_compare(weights);
    model_compare(&cache);
    printf("   All %" PRIu64 " bytes are as they were at the cut.\n",
           flashstore_lineage_stats(lineage)->logical_bytes);
    flashstore_lineage_close(lineage);
    model_close(&cache);
}
