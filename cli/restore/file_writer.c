#include "restore/file_writer.h"

#include "interrupt.h"
#include "tree/open_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    WRITE_BEHIND_BYTES = 256 << 10,
    HOLE_BYTES = 64 << 10 /* smaller holes would fragment files, and save little */
};

struct file_writer {
    const file_tree *plan;
    const restore_destination *destination;
    open_files *files;
    bool created[]; /* for each of the plan's entries */
};

static flashstore_status open_target(void *context, size_t file, int *descriptor)
{
    file_writer *writer = context;
    temporary_path temporary;
    destination_temporary_path(writer->destination, file, &temporary);
    /* O_EXCL catches two names that this file system takes for the same, as when it ignores
     * case. */
    int creating = writer->created[file] ? 0 : O_CREAT | O_EXCL;
    *descriptor = openat(temporary.folder, temporary.path, O_WRONLY | O_CLOEXEC | creating, 0600);
    if (*descriptor < 0)
        return destination_fail(writer->destination, file, errno, "create");

    uint64_t size = writer->plan->entries[file].size;
    if (creating && size > 0 && ftruncate(*descriptor, (off_t)size) != 0) {
        int cause = errno;
        close(*descriptor);
        return destination_fail(writer->destination, file, cause, "write");
    }
    writer->created[file] = true;
    return FLASHSTORE_OK;
}

/* A network file system may report a full disk only here. */
static flashstore_status close_target(void *context, size_t file, int descriptor)
{
    const file_writer *writer = context;
    if (close(descriptor) != 0)
        return destination_fail(writer->destination, file, errno, "write");
    return FLASHSTORE_OK;
}

/* pwrite() holds the inode's lock, so threads take turns in one file. It still beats mapping the
 * file, or calling fallocate() first, and it reports a full disk without a SIGBUS. */
static flashstore_status write_exactly(const file_writer *writer, size_t file, uint64_t offset,
                                       const char *bytes, size_t size)
{
    if (size == 0)
        return FLASHSTORE_OK;
    int descriptor;
    TRY(open_files_acquire(writer->files, file, &descriptor));
    flashstore_status status = FLASHSTORE_OK;
    for (size_t done = 0; done < size && status == FLASHSTORE_OK;) {
        ssize_t count = pwrite(descriptor, bytes + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            status = destination_fail(writer->destination, file, count ? errno : EIO, "write");
    }
    /* Starting the writeback here leaves little for the final sync, which no signal can
     * interrupt. */
    if (size >= WRITE_BEHIND_BYTES)
        sync_file_range(descriptor, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
    open_files_release(writer->files, file);
    return status;
}

static bool is_all_zero(const char *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

flashstore_status file_writer_write(const file_writer *writer, size_t file, uint64_t offset,
                                    const void *buffer, size_t size)
{
    TRY(interrupt_check());

    const char *bytes = buffer;
    size_t start = 0;
    for (size_t at = 0, length; at < size; at += length) {
        length = HOLE_BYTES - (offset + at) % HOLE_BYTES;
        length = length < size - at ? length : size - at;
        if (is_all_zero(bytes + at, length)) {
            TRY(write_exactly(writer, file, offset + start, bytes + start, at - start));
            start = at + length;
        }
    }
    return write_exactly(writer, file, offset + start, bytes + start, size - start);
}

/* Creates a file that no write has created, because it is empty or holds only zeros. */
static flashstore_status create_unwritten(const file_writer *writer, size_t file)
{
    TRY(interrupt_check());
    int descriptor;
    TRY(open_files_acquire(writer->files, file, &descriptor));
    open_files_release(writer->files, file);
    return FLASHSTORE_OK;
}

flashstore_status file_writer_create(const file_tree *plan, const restore_destination *destination,
                                     file_writer **writer)
{
    if (!(*writer = calloc(1, sizeof **writer + plan->count * sizeof(bool))))
        return FAIL_NO_MEMORY();
    (*writer)->plan = plan;
    (*writer)->destination = destination;
    return open_files_create((file_opener){open_target, close_target, *writer}, &(*writer)->files);
}

flashstore_status file_writer_finish(file_writer *writer)
{
    for (size_t i = 0; i < writer->plan->count; i++)
        if (!entry_is_folder(&writer->plan->entries[i]) && !writer->created[i])
            TRY(create_unwritten(writer, i));
    return open_files_close_all(writer->files);
}

void file_writer_destroy(file_writer *writer)
{
    if (writer)
        open_files_destroy(writer->files);
    free(writer);
}
