#include "tests/backends/storage/blocking.h"

#include <pthread.h>
#include <stdio.h>

#include <flashstore/sys/conformance.h>

#include "backends/storage/uring/uring_storage.h"

typedef struct outcome {
    pthread_mutex_t lock;
    pthread_cond_t ended;
    bool done;
    flashstore_status status;
    char message[1024];
    size_t found_count;
} outcome;

static void found(flashstore_request *request, const char *name, uint64_t size)
{
    (void)name, (void)size;
    ((outcome *)request->owner)->found_count++;
}

static void done(flashstore_request *request, flashstore_status status, const char *message)
{
    outcome *result = request->owner;
    pthread_mutex_lock(&result->lock);
    result->done = true;
    result->status = status;
    snprintf(result->message, sizeof result->message, "%s", message);
    pthread_cond_signal(&result->ended);
    pthread_mutex_unlock(&result->lock);
}

static flashstore_status run(void (*operation)(void *, flashstore_request *), void *context,
                             const char *name, const flashstore_piece *pieces, size_t count,
                             size_t *found_count)
{
    outcome result = {.lock = PTHREAD_MUTEX_INITIALIZER, .ended = PTHREAD_COND_INITIALIZER};
    flashstore_request request = {sizeof request, name, pieces, count, found, done, &result, NULL};
    operation(context, &request);
    pthread_mutex_lock(&result.lock);
    while (!result.done)
        pthread_cond_wait(&result.ended, &result.lock);
    pthread_mutex_unlock(&result.lock);
    pthread_mutex_destroy(&result.lock);
    pthread_cond_destroy(&result.ended);
    if (found_count)
        *found_count = result.found_count;
    return flashstore_fail(result.status, "%s", result.message);
}

flashstore_status put_pieces(const flashstore_storage *storage, const char *name,
                             const flashstore_piece *pieces, size_t count)
{
    return run(storage->put, storage->context, name, pieces, count, NULL);
}

flashstore_status read_pieces(const flashstore_storage *storage, const char *name,
                              const flashstore_piece *pieces, size_t count)
{
    return run(storage->read, storage->context, name, pieces, count, NULL);
}

flashstore_status remove_object(const flashstore_storage *storage, const char *name)
{
    return run(storage->remove, storage->context, name, NULL, 0, NULL);
}

flashstore_status count_objects(const flashstore_storage *storage, const char *prefix,
                                size_t *count)
{
    return run(storage->list, storage->context, prefix, NULL, 0, count);
}

static flashstore_piece aligned_piece(size_t size, uint64_t seed)
{
    flashstore_piece piece = {.size = size};
    require(posix_memalign(&piece.data, 4096, size + 1) == 0);
    seeded_fill(piece.data, size, seed);
    return piece;
}

flashstore_status put_seeded(const flashstore_storage *storage, const char *name, size_t size)
{
    flashstore_piece piece = aligned_piece(size, size);
    flashstore_status status = put_pieces(storage, name, &piece, 1);
    free(piece.data);
    return status;
}

flashstore_status read_seeded(const flashstore_storage *storage, const char *name, size_t size)
{
    flashstore_piece piece = aligned_piece(size, ~size), expected = aligned_piece(size, size);
    flashstore_status status = read_pieces(storage, name, &piece, 1);
    require(status != FLASHSTORE_OK || memcmp(piece.data, expected.data, size) == 0);
    free(piece.data);
    free(expected.data);
    return status;
}

void assert_object_count(const flashstore_storage *storage, const char *prefix, size_t expected)
{
    size_t count;
    assert_ok(count_objects(storage, prefix, &count));
    assert_int_equal(count, expected);
}

static void print_failure(void *context, const char *name, const char *failure)
{
    (void)context;
    if (failure)
        print_error("%s: %s\n", name, failure);
}

void assert_conforms(const flashstore_storage *storage)
{
    assert_true(flashstore_storage_conforms(storage, 0, print_failure, NULL));
}

flashstore_storage open_any_files(const char *path)
{
    flashstore_storage storage;
    unsetenv("FLASHSTORE_IO_URING");
    assert_ok(uring_storage_open(path, &storage));
    return storage;
}

flashstore_storage open_files(const char *path, bool io_uring)
{
    setenv("FLASHSTORE_IO_URING", io_uring ? "1" : "0", 1);
    if (io_uring && uring_storage_probe() != FLASHSTORE_OK) {
        print_message("skipped: %s\n", flashstore_error_message());
        skip();
    }
    flashstore_storage storage;
    assert_ok(uring_storage_open(path, &storage));
    assert_string_equal(storage.description, io_uring ? "files, io_uring" : "files, threads");
    return storage;
}
