#include "tree/open_files.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* A file's number decides its slot. The library works through neighbouring files, so those in use
 * seldom share one, and when they do it costs only a reopening. */
enum {
    SLOT_COUNT = 32
};

typedef struct descriptor_slot {
    pthread_rwlock_t lock; /* shared to use the descriptor, exclusive to replace it */
    size_t file;
    int descriptor; /* or -1 */
} descriptor_slot;

struct open_files {
    file_opener opener;
    descriptor_slot slots[SLOT_COUNT];
};

flashstore_status open_files_create(file_opener opener, open_files **files)
{
    *files = malloc(sizeof **files);
    if (!*files)
        return FAIL_NO_MEMORY();
    (*files)->opener = opener;
    for (size_t i = 0; i < SLOT_COUNT; i++)
        (*files)->slots[i] = (descriptor_slot){
            .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP, .descriptor = -1};
    return FLASHSTORE_OK;
}

static bool holds(const descriptor_slot *slot, size_t file)
{
    return slot->descriptor >= 0 && slot->file == file;
}

static flashstore_status vacate(const file_opener *opener, descriptor_slot *slot)
{
    int descriptor = slot->descriptor;
    slot->descriptor = -1;
    return descriptor < 0 ? FLASHSTORE_OK : opener->close(opener->context, slot->file, descriptor);
}

static flashstore_status fill(const file_opener *opener, descriptor_slot *slot, size_t file)
{
    TRY(vacate(opener, slot));
    int descriptor;
    TRY(opener->open(opener->context, file, &descriptor));
    slot->file = file;
    slot->descriptor = descriptor;
    return FLASHSTORE_OK;
}

flashstore_status open_files_acquire(open_files *files, size_t file, int *descriptor)
{
    descriptor_slot *slot = &files->slots[file % SLOT_COUNT];
    for (;;) {
        pthread_rwlock_rdlock(&slot->lock);
        if (holds(slot, file)) {
            *descriptor = slot->descriptor;
            return FLASHSTORE_OK;
        }
        pthread_rwlock_unlock(&slot->lock);

        pthread_rwlock_wrlock(&slot->lock);
        if (!holds(slot, file))
            break;
        pthread_rwlock_unlock(&slot->lock);
    }
    /* The lock stays exclusive for this one use, so that the file cannot be evicted unused. */
    flashstore_status status = fill(&files->opener, slot, file);
    *descriptor = slot->descriptor;
    if (status != FLASHSTORE_OK)
        pthread_rwlock_unlock(&slot->lock);
    return status;
}

void open_files_release(open_files *files, size_t file)
{
    pthread_rwlock_unlock(&files->slots[file % SLOT_COUNT].lock);
}

flashstore_status open_files_close_all(open_files *files)
{
    for (size_t i = 0; i < SLOT_COUNT; i++)
        TRY(vacate(&files->opener, &files->slots[i]));
    return FLASHSTORE_OK;
}

void open_files_destroy(open_files *files)
{
    if (!files)
        return;
    for (size_t i = 0; i < SLOT_COUNT; i++) {
        if (files->slots[i].descriptor >= 0)
            close(files->slots[i].descriptor);
        pthread_rwlock_destroy(&files->slots[i].lock);
    }
    free(files);
}
