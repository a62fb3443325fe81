#include "save/sources.h"

#include "interrupt.h"
#include "save/read_log.h"
#include "save/safetensors.h"
#include "save/writers.h"
#include "tree/open_files.h"
#include "tree/tree_blob.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A region's context. */
typedef struct source_range {
    source_files *owner;
    size_t file; /* its entry's place in the tree */
    uint64_t offset;
} source_range;

/* How a change to a file would be detected. This is decided before the file's first read. */
typedef enum change_evidence {
    EVIDENCE_UNDECIDED,
    EVIDENCE_TIMES,
    EVIDENCE_TIMES_AND_BYTES
} change_evidence;

struct source_files {
    file_tree *tree;
    open_files *files;
    source_range *ranges;
    size_t range_count;
    change_evidence *evidence; /* for each entry */
    read_log log;
};

static flashstore_status fail_changed(const tree_entry *entry, const char *how)
{
    return FAIL(FLASHSTORE_CONFLICT,
                "%s %s while it was being saved, so nothing was committed: save again once "
                "nothing writes to it",
                entry->source, how);
}

static flashstore_status fail_to_read(const tree_entry *entry, int error_number)
{
    if (error_number == ENOENT)
        return fail_changed(entry, "was removed");
    return fail_system(error_number, "cannot read %s", entry->source);
}

static flashstore_status compare(const tree_entry *entry, const struct stat *now)
{
    if (now->st_dev != entry->device || now->st_ino != entry->inode || !S_ISREG(now->st_mode))
        return fail_changed(entry, "was replaced");
    if ((uint64_t)now->st_size != entry->size)
        return fail_changed(entry, "changed size");
    /* The inode's change time reveals a writer that has put the modification time back. */
    if (!same_time(now->st_mtim, entry->modified) || !same_time(now->st_ctim, entry->inode_changed))
        return fail_changed(entry, "was modified");
    return FLASHSTORE_OK;
}

/* The file turned out shorter or longer than its size. Unless it has changed, saving again would
 * not help. */
static flashstore_status fail_wrong_size(const tree_entry *entry, int descriptor)
{
    struct stat now;
    if (fstat(descriptor, &now) != 0)
        return fail_to_read(entry, errno);
    TRY(compare(entry, &now));
    return FAIL(
        FLASHSTORE_INVALID,
        "cannot save %s: like files in /proc and /sys, it does not have the size of %" PRIu64
        " bytes that it claims: save a copy of it instead",
        entry->source, entry->size);
}

static flashstore_status open_source(void *context, size_t file, int *descriptor)
{
    source_files *sources = context;
    const tree_entry *entry = &sources->tree->entries[file];
    /* O_NONBLOCK is there in case a pipe has taken the file's place. EWOULDBLOCK comes only from a
     * regular file on which a file server holds a lease, and the second open waits for that
     * lease. */
    const int flags = O_RDONLY | O_NOCTTY | O_CLOEXEC;
    *descriptor = open(entry->source, flags | O_NONBLOCK);
    if (*descriptor < 0 && errno == EWOULDBLOCK)
        *descriptor = open(entry->source, flags);
    if (*descriptor < 0)
        return fail_to_read(entry, errno);

    struct stat now;
    flashstore_status status =
        fstat(*descriptor, &now) == 0 ? compare(entry, &now) : fail_to_read(entry, errno);
    if (status != FLASHSTORE_OK)
        close(*descriptor);
    else if (entry->size > 0 && sources->evidence[file] == EVIDENCE_UNDECIDED)
        sources->evidence[file] =
            writes_will_change_times(*descriptor, &now) ? EVIDENCE_TIMES : EVIDENCE_TIMES_AND_BYTES;
    return status;
}

static flashstore_status close_source(void *context, size_t file, int descriptor)
{
    (void)context;
    (void)file;
    close(descriptor);
    return FLASHSTORE_OK;
}

/* Returns how many bytes at the start of the range lie in a hole. Reading them would fill the page
 * cache with zeros. A file that was truncated looks like a hole here; the later check of its size
 * catches that. */
static size_t leading_hole_bytes(int descriptor, uint64_t offset, size_t size)
{
    off_t data = lseek(descriptor, (off_t)offset, SEEK_DATA);
    if (data < 0)
        return errno == ENXIO ? size : 0;
    uint64_t hole_bytes = (uint64_t)data > offset ? (uint64_t)data - offset : 0;
    return hole_bytes < size ? hole_bytes : size;
}

static flashstore_status read_exactly(const tree_entry *entry, int descriptor, uint64_t offset,
                                      char *buffer, size_t size)
{
    size_t done = entry->may_have_holes ? leading_hole_bytes(descriptor, offset, size) : 0;
    memset(buffer, 0, done);
    while (done < size) {
        ssize_t count = pread(descriptor, buffer + done, size - done, (off_t)(offset + done));
        if (count == 0)
            return fail_wrong_size(entry, descriptor);
        if (count < 0 && errno != EINTR)
            return fail_to_read(entry, errno);
        done += count > 0 ? (size_t)count : 0;
    }
    return FLASHSTORE_OK;
}

static flashstore_status read_file(void *context, size_t file, uint64_t offset, void *buffer,
                                   size_t size)
{
    source_files *sources = context;
    TRY(interrupt_check());

    int descriptor;
    TRY(open_files_acquire(sources->files, file, &descriptor));
    flashstore_status status =
        read_exactly(&sources->tree->entries[file], descriptor, offset, buffer, size);
    open_files_release(sources->files, file);
    return status;
}

static flashstore_status read_source(void *context, uint64_t offset, void *buffer, size_t size)
{
    const source_range *range = context;
    source_files *sources = range->owner;
    offset += range->offset;
    TRY(read_file(sources, range->file, offset, buffer, size));
    return sources->evidence[range->file] == EVIDENCE_TIMES
               ? FLASHSTORE_OK
               : read_log_add(&sources->log, range->file, offset, buffer, size);
}

/* Files such as those in /proc have a size of 0 whatever they hold. */
static flashstore_status check_truly_empty(source_files *sources, size_t file)
{
    const tree_entry *entry = &sources->tree->entries[file];
    int descriptor;
    TRY(open_source(sources, file, &descriptor));
    char byte;
    ssize_t count = read(descriptor, &byte, 1);
    flashstore_status status = FLASHSTORE_OK;
    if (count != 0)
        status = count < 0 ? fail_to_read(entry, errno) : fail_wrong_size(entry, descriptor);
    close(descriptor);
    return status;
}

flashstore_status sources_create(file_tree *tree, source_files **created)
{
    source_files *sources = calloc(1, sizeof *sources);
    if (!sources)
        return FAIL_NO_MEMORY();
    sources->tree = tree;
    sources->log = READ_LOG_EMPTY;
    sources->evidence = calloc(tree->count + 1, sizeof *sources->evidence);

    flashstore_status status = sources->evidence ? FLASHSTORE_OK : FAIL_NO_MEMORY();
    if (status == FLASHSTORE_OK)
        status =
            open_files_create((file_opener){open_source, close_source, sources}, &sources->files);
    if (status != FLASHSTORE_OK) {
        sources_destroy(sources);
        return status;
    }
    *created = sources;
    return FLASHSTORE_OK;
}

static flashstore_status add_file(source_files *sources, size_t file, flashstore_lineage *lineage)
{
    const tree_entry *entry = &sources->tree->entries[file];
    if (entry->size == 0)
        TRY(check_truly_empty(sources, file));
    for (size_t i = 0; i <= entry->pieces.count; i++) {
        file_piece piece = pieces_at(&entry->pieces, i, entry->path, entry->size);
        source_range *range = &sources->ranges[sources->range_count++];
        *range = (source_range){sources, file, piece.offset};
        TRY(flashstore_region_add(lineage, &(flashstore_region){.name = piece.region,
                                                                .size = piece.size,
                                                                .read = read_source,
                                                                .context = range,
                                                                .element = piece.element}));
    }
    return FLASHSTORE_OK;
}

static flashstore_status split_files(source_files *sources)
{
    for (size_t i = 0; i < sources->tree->count; i++) {
        tree_entry *entry = &sources->tree->entries[i];
        if (!entry_is_folder(entry) && safetensors_may_be(entry))
            TRY(safetensors_split(entry, read_source, &(source_range){sources, i, 0}));
    }
    return FLASHSTORE_OK;
}

flashstore_status sources_add_to(source_files *sources, flashstore_lineage *lineage)
{
    TRY(split_files(sources));
    size_t max_ranges = sources->tree->count + tree_piece_count(sources->tree);
    if (!(sources->ranges = calloc(max_ranges + 1, sizeof(source_range))))
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < sources->tree->count; i++)
        if (!entry_is_folder(&sources->tree->entries[i]))
            TRY(add_file(sources, i, lineage));

    uint8_t *blob;
    size_t size;
    TRY(tree_blob_encode(sources->tree, &blob, &size));
    flashstore_status status = flashstore_blob_set(lineage, TREE_BLOB_NAME, blob, size);
    free(blob);
    return status;
}

flashstore_status sources_check_unchanged(source_files *sources)
{
    size_t differing;
    TRY(read_log_compare(&sources->log, read_file, sources, &differing));
    for (size_t i = 0; i < sources->tree->count; i++) {
        const tree_entry *entry = &sources->tree->entries[i];
        if (entry_is_folder(entry))
            continue;
        struct stat now;
        if (stat(entry->source, &now) != 0)
            return fail_to_read(entry, errno);
        TRY(compare(entry, &now));
        if (i == differing)
            return fail_changed(entry, "was modified");
    }
    return FLASHSTORE_OK;
}

void sources_destroy(source_files *sources)
{
    if (!sources)
        return;
    open_files_destroy(sources->files);
    read_log_free(&sources->log);
    free(sources->evidence);
    free(sources->ranges);
    free(sources);
}
