#include "backends/storage/uring/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "backends/storage/uring/batch.h"
#include "backends/storage/uring/copy.h"
#include "support/array.h"

enum {
    BLOCK_BYTES = 4096, /* a device that wants more refuses O_DIRECT, which is handled */
    MIN_DIRECT_BYTES = 1 << 20,
    MIN_MAPPED_BYTES = 1 << 20,
    CACHESTAT_CALL = 451,     /* of Linux 6.5, on every architecture; older headers lack it */
    MIN_SHARE_BYTES = 2 << 20 /* of a read, for it to be worth another core */
};

/* Which parts of the pieces a pass moves. */
typedef enum parts {
    WHOLE_PIECES,
    BODIES,
    HEADS_AND_TAILS
} parts;

/* The whole blocks of a piece, if they are aligned in memory too; else nothing, at its start. */
static flashstore_piece body_of(flashstore_piece piece)
{
    size_t head = round_up(piece.offset, BLOCK_BYTES) - piece.offset;
    if (((uintptr_t)piece.data + head) % BLOCK_BYTES != 0 || piece.size < head + BLOCK_BYTES)
        return (flashstore_piece){piece.offset, piece.data, 0};
    return (flashstore_piece){piece.offset + head, (char *)piece.data + head,
                              (piece.size - head) / BLOCK_BYTES * BLOCK_BYTES};
}

static int add_piece(batch *gathered, flashstore_piece piece, parts wanted)
{
    if (wanted == WHOLE_PIECES || piece.size == 0)
        return batch_add(gathered, piece);
    flashstore_piece body = body_of(piece);
    if (wanted == BODIES)
        return batch_add(gathered, body);
    size_t head = body.offset - piece.offset;
    flashstore_piece tail = {body.offset + body.size, (char *)body.data + body.size,
                             piece.size - head - body.size};
    int error = batch_add(gathered, (flashstore_piece){piece.offset, piece.data, head});
    return error ? error : batch_add(gathered, tail);
}

/* Passes never overlap in time, so the page cache and O_DIRECT do not race for a block. */
static int run_pass(batch *gathered, const flashstore_request *request, parts wanted)
{
    if (fcntl(gathered->file, F_SETFL, wanted == BODIES ? O_DIRECT : 0) != 0)
        return errno;
    for (size_t i = 0; i < request->piece_count; i++) {
        int error = add_piece(gathered, request->pieces[i], wanted);
        if (error)
            return error;
    }
    return batch_run(gathered);
}

static uint64_t total_bytes(const flashstore_request *request)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < request->piece_count; i++)
        bytes += request->pieces[i].size;
    return bytes;
}

bool is_on_tmpfs(int file)
{
    struct statfs system;
    return fstatfs(file, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

bool is_cached(int file, uint64_t size)
{
    uint64_t range[] = {0, size};
    uint64_t pages[5]; /* the first counts those that are cached */
    return syscall(CACHESTAT_CALL, file, range, pages, 0) == 0 &&
           pages[0] * (uint64_t)getpagesize() >= size / 8 * 7;
}

static bool is_mostly_aligned(const flashstore_request *request)
{
    uint64_t body_bytes = 0;
    for (size_t i = 0; i < request->piece_count; i++)
        body_bytes += body_of(request->pieces[i]).size;
    return body_bytes >= MIN_DIRECT_BYTES && body_bytes >= total_bytes(request) / 2;
}

static int transfer(batch *gathered, const flashstore_request *request, bool goes_direct)
{
    if (goes_direct) {
        int error = run_pass(gathered, request, BODIES);
        if (!error)
            return run_pass(gathered, request, HEADS_AND_TAILS);
        /* A file system may refuse the flag or the alignment, and the kernel may refuse to pin a
         * driver's memory. */
        if (error != EINVAL && error != ENOTSUP && error != EFAULT && error != ENOMEM)
            return error;
    }
    return run_pass(gathered, request, WHOLE_PIECES);
}

int transfer_overwrite(int file, uint64_t file_bytes, const flashstore_request *request)
{
    uint64_t bytes = total_bytes(request);
    /* This also sets the time of the change, which stores into a mapping may not. */
    if (ftruncate(file, (off_t)bytes) != 0)
        return errno;
    return copy_to_file(file, request, min_u64(file_bytes, bytes));
}

int transfer_write(int file, const flashstore_request *request, request_thread *ring_owner)
{
    /* Writes that need not extend the file are a little quicker. So a failure here is harmless. */
    if (total_bytes(request) >= MIN_DIRECT_BYTES)
        IGNORE(ftruncate(file, (off_t)total_bytes(request)));
    if (request_has_window(request))
        return copy_to_file(file, request, 0);
    batch gathered = {.file = file,
                      .work = RING_WRITE,
                      .operation_bytes = BATCH_MAX_OPERATION_BYTES,
                      .ring_owner = ring_owner};
    return transfer(&gathered, request, is_mostly_aligned(request) && !is_on_tmpfs(file));
}

int transfer_read(int file, const flashstore_request *request, request_thread *ring_owner)
{
    uint64_t bytes = total_bytes(request);
    /* Only a restore uses a window. Other reads of a disk pass the page cache by, so that verify
     * sees what is on the drive. */
    bool maps = bytes >= MIN_MAPPED_BYTES && (request_has_window(request) || is_on_tmpfs(file));
    bool goes_direct = !maps && is_mostly_aligned(request);
    /* Cores that no other request needs share a large copy out of the page cache. Writes cannot be
     * shared, because they hold the file's lock. */
    uint64_t cores = ring_owner && !goes_direct ? min_u64(ring_owner->cores, RING_CORES) : 1;
    uint64_t shares = min_u64(cores, bytes / MIN_SHARE_BYTES);
    if (request_has_window(request) || (maps && shares < 2))
        return copy_from_file(file, request, maps);
    batch gathered = {.file = file,
                      .work = RING_READ,
                      .operation_bytes = BATCH_MAX_OPERATION_BYTES,
                      .ring_owner = ring_owner};
    if (shares > 1) {
        gathered.work = RING_READ_IN_PARALLEL;
        gathered.operation_bytes =
            min_u64(round_up(divide_up(bytes, shares), BLOCK_BYTES), BATCH_MAX_OPERATION_BYTES);
    }
    return transfer(&gathered, request, goes_direct);
}
