/* Spares: large files on tmpfs that were deleted as objects, and wait in a hidden folder for a put
 * to write over them. That is much quicker than having the kernel free their pages and allocate new
 * ones. Anyone may delete a spare at any moment. Thread-safe. */
#ifndef BACKENDS_STORAGE_URING_SPARES_H
#define BACKENDS_STORAGE_URING_SPARES_H

#include <pthread.h>

#include "backends/storage/uring/hidden_files.h"

#define SPARES_FOLDER ".flashstore-spares"

enum {
    MIN_SPARE_BYTES = 4 << 20
};

typedef struct spares {
    const char *path; /* of the storage */
    pid_t process;
    pthread_mutex_t lock; /* guards what follows */
    hidden_name *names;   /* of those that may still be there */
    size_t count;
    size_t capacity;
    uint64_t listed_ms;
    uint64_t wanted_bytes;
    bool has_used_folder;
} spares;

void spares_init(spares *self, const char *path);

/* Deletes all spares, if it has kept or found any. */
void spares_free(spares *self);

/* Has spares_keep() take files until the spares of all processes have so many bytes, and deletes
 * those beyond that. */
void spares_start_keeping(spares *self, uint64_t bytes);
void spares_stop_keeping(spares *self);

/* Moves the file out of `folder`, if a spare is wanted. Returns false if it did not. */
bool spares_keep(spares *self, int folder, const char *name);

typedef struct spare_file {
    int file;   /* open for reading and writing */
    int folder; /* in which it now has a name that no other put takes */
    hidden_name name;
    uint64_t size;
} spare_file;

/* Finds a spare for a put of `size` bytes into `folder`. If there is one, the caller renames or
 * deletes it, and closes both descriptors. */
bool spares_take(spares *self, int folder, uint64_t size, spare_file *taken);

/* For a put that lacks room: deletes the spares that no other put is using. */
void spares_give_way(const spares *self);

/* Deletes every process's spares, and their folder. */
void spares_delete_all(const spares *self);

#endif
