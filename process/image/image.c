#include "process/image/image.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/mount.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process/image/entries.h"

#define PAGES_PREFIX "pages-"
#define PAGEMAP_PREFIX "pagemap-"

/* Of CRIU's pagemap.proto. */
enum {
    HEAD_PAGES_ID = 1,
    ENTRY_ADDRESS = 1,
    ENTRY_OLD_PAGE_COUNT = 2,
    ENTRY_FLAGS = 4,
    ENTRY_PAGE_COUNT = 5,
    FLAG_PRESENT = 4
};

static bool set_option(int setup, const char *name, const char *value)
{
    return syscall(SYS_fsconfig, setup, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, name,
                   value, 0) == 0;
}

/* Before Linux 6.4 a tmpfs may be swapped out. A ramfs never is, but has no huge pages. */
static int begin_file_system(void)
{
    int setup = (int)syscall(SYS_fsopen, "tmpfs", FSOPEN_CLOEXEC);
    if (setup < 0)
        return -1;
    if (set_option(setup, "noswap", NULL) && set_option(setup, "size", "0")) {
        set_option(setup, "huge", "within_size");
        return setup;
    }
    close(setup);
    return (int)syscall(SYS_fsopen, "ramfs", FSOPEN_CLOEXEC);
}

flashstore_status image_create(image *self)
{
    *self = (image){.folder = -1};
    int setup = begin_file_system();
    if (setup >= 0 && set_option(setup, "mode", "0700") &&
        syscall(SYS_fsconfig, setup, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        self->folder = (int)syscall(SYS_fsmount, setup, FSMOUNT_CLOEXEC, 0);
    flashstore_status status =
        self->folder >= 0
            ? FLASHSTORE_OK
            : FAIL(FLASHSTORE_IO, "cannot make a file system in memory for CRIU's image: %m");
    if (setup >= 0)
        close(setup);
    return status;
}

static flashstore_status remove_regions(const image *self, flashstore_lineage *lineage)
{
    for (size_t i = 0; i < self->file_count; i++)
        if (flashstore_lineage_region_stats(lineage, self->files[i].region_name))
            TRY(flashstore_region_remove(lineage, self->files[i].region_name));
    return FLASHSTORE_OK;
}

void image_close(image *self, flashstore_lineage *lineage)
{
    if (remove_regions(self, lineage) != FLASHSTORE_OK)
        abort(); /* a checkpoint is still reading them */
    for (size_t i = 0; i < self->file_count; i++)
        image_file_close(&self->files[i]);
    free(self->files);
    if (self->folder >= 0)
        close(self->folder);
    *self = (image){.folder = -1};
}

static flashstore_status add_file(image *self, const char *name, int64_t new_size)
{
    image_file *files = reallocarray(self->files, self->file_count + 1, sizeof *files);
    if (!files)
        return FAIL_NO_MEMORY();
    self->files = files;
    return image_file_open(&files[self->file_count++], self->folder, name, new_size);
}

static bool has_prefix(const image_file *file, const char *prefix)
{
    return strncmp(image_file_name(file), prefix, strlen(prefix)) == 0;
}

/* CRIU writes the pages that a process has touched one after another, so one more would shift all
 * that follow. In the region, each has the same place within a page of the store as its address
 * has. The store's pages are then the same as long as the memory is. */
static flashstore_status lay_out(image_file *pages, byte_range entries, uint32_t page_bytes)
{
    uint64_t file_offset = 0, last_address = 0, last_offset = 0;
    pages->run_count = 0;
    for (byte_range entry; entries_next(&entries, &entry);) {
        entry_field count = entry_find(entry, ENTRY_PAGE_COUNT);
        uint64_t size = (count.tag ? count : entry_find(entry, ENTRY_OLD_PAGE_COUNT)).number *
                        (uint64_t)getpagesize();
        if (!(entry_find(entry, ENTRY_FLAGS).number & FLAG_PRESENT) || size == 0)
            continue;
        uint64_t address = entry_find(entry, ENTRY_ADDRESS).number;
        bool shares_page =
            pages->run_count == 0 ||
            (address > last_address && address / page_bytes == last_address / page_bytes);
        uint64_t offset =
            (last_offset / page_bytes + !shares_page) * page_bytes + address % page_bytes;
        image_run *runs = reallocarray(pages->runs, pages->run_count + 1, sizeof *runs);
        if (!runs)
            return FAIL_NO_MEMORY();
        pages->runs = runs;
        runs[pages->run_count++] = (image_run){offset, file_offset, size};
        file_offset += size;
        last_address = address + size - 1;
        last_offset = offset + size - 1;
    }
    if (file_offset != pages->size)
        return FAIL(FLASHSTORE_UNSUPPORTED, "CRIU's %s is not as its map of pages says",
                    image_file_name(pages));
    return FLASHSTORE_OK;
}

static flashstore_status lay_out_all(image *self, uint32_t page_bytes)
{
    for (size_t map = 0; map < self->file_count; map++) {
        byte_range entries = entries_of(&self->files[map]), head;
        if (!has_prefix(&self->files[map], PAGEMAP_PREFIX) || !entries_next(&entries, &head))
            continue;
        char name[48];
        snprintf(name, sizeof name, PAGES_PREFIX "%" PRIu64 ".img",
                 entry_find(head, HEAD_PAGES_ID).number);
        for (size_t i = 0; i < self->file_count; i++)
            if (has_prefix(&self->files[i], name))
                TRY(lay_out(&self->files[i], entries, page_bytes));
    }
    return FLASHSTORE_OK;
}

static flashstore_status add_region(image_file *file, flashstore_lineage *lineage)
{
    const flashstore_region region = image_file_region(file);
    return flashstore_region_add(lineage, &region);
}

flashstore_status image_add_regions(image *self, flashstore_lineage *lineage, uint32_t page_bytes)
{
    struct dirent **entries;
    int count = scandirat(self->folder, ".", &entries, NULL, NULL);
    if (count < 0)
        return FAIL(FLASHSTORE_IO, "cannot list CRIU's image: %m");
    flashstore_status status = FLASHSTORE_OK;
    for (int i = 0; i < count; i++) {
        if (status == FLASHSTORE_OK && entries[i]->d_type == DT_REG)
            status = add_file(self, entries[i]->d_name, -1);
        free(entries[i]);
    }
    free(entries);
    TRY(status);
    TRY(lay_out_all(self, page_bytes));
    for (size_t i = 0; i < self->file_count; i++)
        TRY(add_region(&self->files[i], lineage));
    return FLASHSTORE_OK;
}

uint64_t image_bytes(const image *self)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < self->file_count; i++)
        bytes += self->files[i].size;
    return bytes;
}

json_t *image_describe(const image *self)
{
    json_t *sizes = json_object();
    for (size_t i = 0; i < self->file_count; i++) {
        const image_file *file = &self->files[i];
        if (json_object_set_new(sizes, image_file_name(file),
                                json_integer((json_int_t)file->size)) != 0) {
            json_decref(sizes);
            return NULL;
        }
    }
    return sizes;
}

static flashstore_status restore_files(image *self, bool of_pages, flashstore_lineage *lineage,
                                       uint64_t generation, flashstore_restore_options options)
{
    const char **names = calloc(self->file_count + 1, sizeof *names);
    if (!names)
        return FAIL_NO_MEMORY();
    options.names = names;
    options.overwrite = true;
    flashstore_status status = FLASHSTORE_OK;
    for (size_t i = 0; i < self->file_count && status == FLASHSTORE_OK; i++) {
        if (has_prefix(&self->files[i], PAGES_PREFIX) == of_pages) {
            names[options.name_count++] = self->files[i].region_name;
            status = add_region(&self->files[i], lineage);
        }
    }
    if (status == FLASHSTORE_OK)
        status = flashstore_restore(lineage, generation, &options);
    free(names);
    return status;
}

flashstore_status image_restore(image *self, json_t *description, flashstore_lineage *lineage,
                                uint64_t generation, uint32_t page_bytes,
                                const flashstore_restore_options *options)
{
    const char *name;
    json_t *size;
    json_object_foreach(description, name, size)
        TRY(add_file(self, name, json_integer_value(size)));
    TRY(restore_files(self, false, lineage, generation, *options));
    TRY(lay_out_all(self, page_bytes));
    TRY(restore_files(self, true, lineage, generation, *options));
    return remove_regions(self, lineage);
}
