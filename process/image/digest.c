#include "process/image/digest.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    PIECE_BYTES = 256 << 10,
    STRETCH_BYTES = 4 << 20, /* that one thread reads in order */
    MAX_THREADS = 8
};

/* The digest is the sum of the pieces' hashes, each seeded with its offset. */
typedef struct digester {
    int file;
    uint64_t size;
    _Atomic uint64_t next_offset;
    _Atomic uint64_t sum;
    atomic_int error;
} digester;

static void add_stretch(digester *self, uint64_t start, void *piece)
{
    for (uint64_t offset = start; offset < start + STRETCH_BYTES && offset < self->size;
         offset += PIECE_BYTES) {
        size_t size = self->size - offset < PIECE_BYTES ? self->size - offset : PIECE_BYTES;
        ssize_t got = pread(self->file, piece, size, (off_t)offset);
        if (got != (ssize_t)size) {
            self->error = got < 0 ? errno : EIO;
            return;
        }
        self->sum += XXH3_64bits_withSeed(piece, size, offset);
    }
}

static void *work(void *argument)
{
    digester *self = argument;
    void *piece = malloc(PIECE_BYTES);
    if (!piece)
        self->error = ENOMEM;
    for (uint64_t start; !self->error && (start = atomic_fetch_add(&self->next_offset,
                                                                   STRETCH_BYTES)) < self->size;)
        add_stretch(self, start, piece);
    free(piece);
    return NULL;
}

bool file_digest(const char *path, uint64_t size, uint64_t *digest)
{
    digester self = {.file = open(path, O_RDONLY | O_CLOEXEC), .size = size};
    if (self.file < 0)
        return false;
    pthread_t others[MAX_THREADS - 1];
    size_t count = 0;
    while (count < MAX_THREADS - 1 && count < size / STRETCH_BYTES &&
           pthread_create(&others[count], NULL, work, &self) == 0)
        count++;
    work(&self);
    while (count > 0)
        pthread_join(others[--count], NULL);
    close(self.file);
    *digest = self.sum;
    errno = self.error;
    return self.error == 0;
}
