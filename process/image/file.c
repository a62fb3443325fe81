#include "process/image/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool map(image_file *self, int file, int64_t new_size)
{
    struct stat status;
    if ((new_size >= 0 && ftruncate(file, new_size) != 0) || fstat(file, &status) != 0)
        return false;
    if (status.st_size == 0)
        return true;
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (bytes == MAP_FAILED)
        return false;
    self->bytes = bytes;
    self->size = (size_t)status.st_size;
    madvise(bytes, self->size, MADV_DONTDUMP);
    madvise(bytes, self->size, MADV_SEQUENTIAL);
    return true;
}

flashstore_status image_file_open(image_file *self, int folder, const char *name, int64_t new_size)
{
    *self = (image_file){.runs = malloc(sizeof *self->runs)};
    if (!self->runs)
        return FAIL_NO_MEMORY();
    if (strchr(name, '/') || snprintf(self->region_name, sizeof self->region_name,
                                      REGION_PREFIX "%s", name) >= (int)sizeof self->region_name)
        return FAIL(FLASHSTORE_UNSUPPORTED, "CRIU's image has a file named \"%s\"", name);
    int file = openat(folder, name, O_RDWR | O_CLOEXEC | (new_size < 0 ? 0 : O_CREAT), 0600);
    flashstore_status status = file >= 0 && map(self, file, new_size)
                                   ? FLASHSTORE_OK
                                   : FAIL(FLASHSTORE_IO, "cannot map CRIU's %s: %m", name);
    if (file >= 0)
        close(file);
    self->runs[self->run_count++] = (image_run){.size = self->size};
    return status;
}

void image_file_close(image_file *self)
{
    if (self->bytes)
        munmap(self->bytes, self->size);
    free(self->runs);
    *self = (image_file){0};
}

static uint64_t end_of(const image_run *run)
{
    return run->region_offset + run->size;
}

/* Copies between the file and a stretch of the region, in one direction or the other. */
static void copy(const image_file *self, uint64_t offset, size_t size, uint8_t *to,
                 const uint8_t *from)
{
    size_t first = 0;
    for (size_t beyond = self->run_count; first < beyond;) {
        size_t middle = (first + beyond) / 2;
        if (end_of(&self->runs[middle]) <= offset)
            first = middle + 1;
        else
            beyond = middle;
    }
    size_t done = 0;
    for (size_t i = first; i < self->run_count && self->runs[i].region_offset < offset + size;
         i++) {
        const image_run *run = &self->runs[i];
        size_t start = run->region_offset > offset ? run->region_offset - offset : 0;
        size_t end = end_of(run) < offset + size ? end_of(run) - offset : size;
        uint8_t *in_file = self->bytes + run->file_offset + (offset + start - run->region_offset);
        if (to)
            memset(to + done, 0, start - done);
        memcpy(to ? to + start : in_file, to ? in_file : from + start, end - start);
        done = end;
    }
    if (to)
        memset(to + done, 0, size - done);
}

static flashstore_status read_region(void *context, uint64_t offset, void *buffer, size_t size)
{
    copy(context, offset, size, buffer, NULL);
    return FLASHSTORE_OK;
}

static flashstore_status write_region(void *context, uint64_t offset, const void *buffer,
                                      size_t size)
{
    copy(context, offset, size, NULL, buffer);
    return FLASHSTORE_OK;
}

flashstore_region image_file_region(image_file *self)
{
    return (flashstore_region){.name = self->region_name,
                               .size =
                                   self->run_count ? end_of(&self->runs[self->run_count - 1]) : 0,
                               .read = read_region,
                               .write = write_region,
                               .context = self,
                               .written_in_steps = true};
}
