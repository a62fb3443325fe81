#include "restore/extract.h"

#include "restore/file_writer.h"

#include <stdlib.h>

enum {
    BLOB_CHUNK_BYTES = 8 << 20
};

typedef struct extraction_job {
    const file_tree *plan;
    file_writer *writer;
} extraction_job;

/* A region's context. */
typedef struct target_file {
    const file_writer *writer;
    size_t file; /* its entry's place in the plan */
} target_file;

static flashstore_status write_region(void *context, uint64_t offset, const void *buffer,
                                      size_t size)
{
    const target_file *target = context;
    return file_writer_write(target->writer, target->file, offset, buffer, size);
}

static flashstore_status restore_regions(const extraction_job *extraction,
                                         flashstore_lineage *lineage, uint64_t generation,
                                         const char **names, target_file *targets,
                                         progress_bar *bar)
{
    size_t name_count = 0;
    for (size_t i = 0; i < extraction->plan->count; i++) {
        const tree_entry *entry = &extraction->plan->entries[i];
        if (entry->size == 0 || entry->region_kind == FLASHSTORE_REGION_BLOB)
            continue;
        targets[i] = (target_file){extraction->writer, i};
        names[name_count++] = entry->source;
        TRY(flashstore_region_add(lineage, &(flashstore_region){.name = entry->source,
                                                                .size = entry->size,
                                                                .write = write_region,
                                                                .context = &targets[i]}));
    }
    if (name_count == 0)
        return FLASHSTORE_OK;
    const flashstore_restore_options options = {.progress = progress_update,
                                                .context = bar,
                                                .names = names,
                                                .name_count = name_count,
                                                .overwrite = true};
    return flashstore_restore(lineage, generation, &options);
}

static flashstore_status extract_regions(const extraction_job *extraction, flashstore *store,
                                         const flashstore_snapshot_info *info, progress_bar *bar)
{
    flashstore_lineage *lineage;
    TRY(flashstore_lineage_open_rank(store, info->lineage, info->rank, info->rank_count, &lineage));
    size_t max_count = extraction->plan->count + 1;
    const char **names = calloc(max_count, sizeof *names);
    target_file *targets = calloc(max_count, sizeof *targets);
    flashstore_status status = names && targets ? FLASHSTORE_OK : FAIL_NO_MEMORY();
    if (status == FLASHSTORE_OK)
        status = restore_regions(extraction, lineage, info->generation, names, targets, bar);
    flashstore_lineage_close(lineage);
    free(targets);
    free(names);
    return status;
}

/* The blob is read in chunks, because restoring it through the lineage would hold all of it in
 * memory. */
static flashstore_status extract_blob(const extraction_job *extraction,
                                      const flashstore_snapshot *snapshot, size_t file)
{
    const tree_entry *entry = &extraction->plan->entries[file];
    char *chunk = malloc(BLOB_CHUNK_BYTES);
    flashstore_status status = chunk ? FLASHSTORE_OK : FAIL_NO_MEMORY();
    for (uint64_t offset = 0; offset < entry->size && status == FLASHSTORE_OK;
         offset += BLOB_CHUNK_BYTES) {
        uint64_t left = entry->size - offset;
        size_t size = left < BLOB_CHUNK_BYTES ? left : BLOB_CHUNK_BYTES;
        status = flashstore_snapshot_read(snapshot, entry->source, offset, chunk, size);
        if (status == FLASHSTORE_OK)
            status = file_writer_write(extraction->writer, file, offset, chunk, size);
    }
    free(chunk);
    return status;
}

static flashstore_status extract(const extraction_job *extraction, flashstore *store,
                                 const flashstore_snapshot *snapshot, progress_bar *bar)
{
    TRY(extract_regions(extraction, store, flashstore_snapshot_describe(snapshot), bar));
    for (size_t i = 0; i < extraction->plan->count; i++)
        if (extraction->plan->entries[i].region_kind == FLASHSTORE_REGION_BLOB)
            TRY(extract_blob(extraction, snapshot, i));
    return file_writer_finish(extraction->writer);
}

flashstore_status extract_files(flashstore *store, const flashstore_snapshot *snapshot,
                                const file_tree *plan, const restore_destination *destination,
                                progress_bar *bar)
{
    extraction_job extraction = {.plan = plan};
    flashstore_status status = file_writer_create(plan, destination, &extraction.writer);
    if (status == FLASHSTORE_OK)
        status = extract(&extraction, store, snapshot, bar);
    file_writer_destroy(extraction.writer);
    return status;
}
