#include "export/fill.h"

#include <stdlib.h>
#include <string.h>

typedef struct fill_job {
    const file_writer *writer;
    size_t file;
    progress_bar *bar;
    uint64_t done_bytes, total_bytes; /* of the earlier ranks, and of all */
} fill_job;

/* A region's context. */
typedef struct region_target {
    const fill_job *job;
    const placed_shard *first, *end;
} region_target;

static flashstore_status scatter(void *context, uint64_t offset, const void *buffer, size_t size)
{
    const region_target *target = context;
    for (const placed_shard *shard = target->first; shard < target->end; shard++)
        for (size_t done = 0, length; done < size; done += length) {
            length = size - done;
            uint64_t place = layout_place(shard, offset + done, &length);
            TRY(file_writer_write(target->job->writer, target->job->file, place,
                                  (const char *)buffer + done, length));
        }
    return FLASHSTORE_OK;
}

static bool show_progress(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    (void)total_bytes;
    const fill_job *job = context;
    return progress_update(job->bar, job->done_bytes + done_bytes, job->total_bytes);
}

/* Returns the end of the shards that have the first one's region. */
static const placed_shard *end_of_region(const placed_shard *first, const placed_shard *end)
{
    const placed_shard *next = first;
    while (next < end && next->rank == first->rank && next->size == first->size &&
           strcmp(next->region, first->region) == 0)
        next++;
    return next;
}

/* Restores the shards from `*next` on that are of the same rank, and moves `*next` past them. */
static flashstore_status fill_rank(fill_job *job, flashstore_lineage *lineage, uint64_t generation,
                                   const placed_shard **next, const placed_shard *end,
                                   const char **names, region_target *targets)
{
    size_t count = 0;
    uint64_t bytes = 0;
    for (uint32_t rank = (*next)->rank; *next < end && (*next)->rank == rank; count++) {
        const placed_shard *first = *next;
        *next = end_of_region(first, end);
        names[count] = first->region;
        targets[count] = (region_target){job, first, *next};
        bytes += first->size;
        TRY(flashstore_region_add(lineage, &(flashstore_region){.name = first->region,
                                                                .size = first->size,
                                                                .write = scatter,
                                                                .context = &targets[count]}));
    }
    TRY(flashstore_restore(lineage, generation,
                           &(flashstore_restore_options){.progress = show_progress,
                                                         .context = job,
                                                         .names = names,
                                                         .name_count = count,
                                                         .overwrite = true}));
    job->done_bytes += bytes;
    return FLASHSTORE_OK;
}

flashstore_status fill_safetensors(flashstore *store, const flashstore_snapshot_info *info,
                                   const file_layout *layout, const file_writer *writer,
                                   size_t file, progress_bar *bar)
{
    TRY(file_writer_write(writer, file, 0, layout->header, layout->header_bytes));
    if (layout->shard_count == 0)
        return FLASHSTORE_OK;
    fill_job job = {.writer = writer, .file = file, .bar = bar};
    const placed_shard *end = layout->shards + layout->shard_count;
    for (const placed_shard *each = layout->shards; each < end; each = end_of_region(each, end))
        job.total_bytes += each->size;

    const char **names = calloc(layout->shard_count, sizeof *names);
    region_target *targets = calloc(layout->shard_count, sizeof *targets);
    flashstore_status status = names && targets ? FLASHSTORE_OK : FAIL_NO_MEMORY();
    for (const placed_shard *next = layout->shards; status == FLASHSTORE_OK && next < end;) {
        flashstore_lineage *lineage;
        status = flashstore_lineage_open_rank(store, info->lineage, next->rank, info->rank_count,
                                              &lineage);
        if (status == FLASHSTORE_OK)
            status = fill_rank(&job, lineage, info->generation, &next, end, names, targets);
        flashstore_lineage_close(lineage);
    }
    free(targets);
    free(names);
    return status;
}
