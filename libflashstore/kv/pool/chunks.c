#include "libflashstore/kv/pool/chunks.h"

#include <inttypes.h>
#include <stdlib.h>

#include "support/array.h"
#include "support/memory_limit.h"
#include "support/thread.h"

enum {
    /* Chunks are this small because the driver blocks the engine's calls while it pins one. */
    CHUNK_BYTES = 64 << 20
};

static uint32_t slots_in(const kv_chunks *self, uint32_t group, uint32_t chunk)
{
    uint32_t each = self->groups[group].chunk_slots;
    return (uint32_t)min_u64(each, self->geometry->groups[group].slot_count - chunk * each);
}

/* A chunk has one spare byte, so that its last slot never ends where another chunk begins. The
 * device joins the copies of adjacent slots, and one copy cannot span two allocations. */
static size_t bytes_of(const kv_chunks *self, uint32_t group, uint32_t chunk)
{
    return (size_t)slots_in(self, group, chunk) * self->geometry->groups[group].slot_bytes + 1;
}

/* The caller holds the lock. */
static flashstore_status allocate(kv_chunks *self, uint32_t group, uint32_t chunk)
{
    group_chunks *own = &self->groups[group];
    if (own->chunks[chunk])
        return FLASHSTORE_OK;
    TRY(error_raise(&self->failure));
    uint8_t *memory = NULL;
    flashstore_status status = self->allocator->functions->slot_allocate(
        self->allocator, bytes_of(self, group, chunk), &memory);
    if (status != FLASHSTORE_OK) {
        error_keep(&self->failure,
                   flashstore_fail(status, "the KV pool stopped growing at %" PRIu64 " slots: %s",
                                   self->ready_slots, flashstore_error_message()));
        self->growth_failed = true;
        return status;
    }
    own->chunks[chunk] = memory;
    self->ready_slots += slots_in(self, group, chunk);
    while (own->leading_count < own->chunk_count && own->chunks[own->leading_count])
        own->leading_count++;
    return FLASHSTORE_OK;
}

/* Finds the group with the smallest share of its chunks allocated. Returns false if every group has
 * all its chunks. */
static bool find_least_allocated(const kv_chunks *self, uint32_t *group)
{
    double least = 1;
    for (uint32_t i = 0; i < self->geometry->group_count; i++) {
        double part = (double)self->groups[i].leading_count / self->groups[i].chunk_count;
        if (part < least) {
            least = part;
            *group = i;
        }
    }
    return least < 1;
}

static void *grow(void *argument)
{
    kv_chunks *self = argument;
    uint32_t group = 0;
    pthread_mutex_lock(&self->allocation_lock);
    while (!self->is_closing && !self->growth_failed && find_least_allocated(self, &group)) {
        if (self->urgent_count > 0)
            pthread_cond_wait(&self->urgent_ended, &self->allocation_lock);
        else
            IGNORE(allocate(self, group, self->groups[group].leading_count));
    }
    pthread_mutex_unlock(&self->allocation_lock);
    return NULL;
}

flashstore_status kv_chunks_find(kv_chunks *self, uint32_t group, uint32_t slot, uint8_t **memory)
{
    const group_chunks *own = &self->groups[group];
    uint32_t chunk = slot / own->chunk_slots;
    if (!own->chunks[chunk]) {
        self->urgent_count++;
        pthread_mutex_lock(&self->allocation_lock);
        flashstore_status status = allocate(self, group, chunk);
        self->urgent_count--;
        pthread_cond_signal(&self->urgent_ended);
        pthread_mutex_unlock(&self->allocation_lock);
        TRY(status);
    }
    *memory = own->chunks[chunk] +
              (size_t)(slot % own->chunk_slots) * self->geometry->groups[group].slot_bytes;
    return FLASHSTORE_OK;
}

uint32_t kv_chunks_usable_slots(const kv_chunks *self, uint32_t group)
{
    const group_chunks *own = &self->groups[group];
    uint32_t all = self->geometry->groups[group].slot_count;
    return self->growth_failed
               ? (uint32_t)min_u64(all, (uint64_t)own->leading_count * own->chunk_slots)
               : all;
}

/* The kernel would grant a pool larger than the memory of the machine or container, and kill the
 * process once the pool filled. */
static flashstore_status check_memory_limit(const kv_geometry *geometry)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < geometry->group_count; i++)
        bytes += (uint64_t)geometry->groups[i].slot_count * geometry->groups[i].slot_bytes;
    uint64_t limit_bytes = memory_limit_bytes();
    if (bytes > limit_bytes)
        return FAIL(FLASHSTORE_NO_MEMORY,
                    "a KV pool of %" PRIu64 " MiB does not fit in the %" PRIu64
                    " MiB of this machine or container: lower pool_bytes",
                    bytes >> 20, limit_bytes >> 20);
    return FLASHSTORE_OK;
}

flashstore_status kv_chunks_init(kv_chunks *self, const kv_geometry *geometry, device *allocator)
{
    TRY(check_memory_limit(geometry));
    self->geometry = geometry;
    self->allocator = allocator;
    if (!(self->groups = calloc(geometry->group_count, sizeof *self->groups)))
        return FAIL_NO_MEMORY();
    pthread_mutex_init(&self->allocation_lock, NULL);
    pthread_cond_init(&self->urgent_ended, NULL);
    for (uint32_t i = 0; i < geometry->group_count; i++) {
        group_chunks *own = &self->groups[i];
        own->chunk_slots = (uint32_t)max_u64(1, CHUNK_BYTES / geometry->groups[i].slot_bytes);
        uint32_t count = (uint32_t)divide_up(geometry->groups[i].slot_count, own->chunk_slots);
        if (!(own->chunks = calloc(count, sizeof *own->chunks)))
            return FAIL_NO_MEMORY();
        own->chunk_count = count;
    }
    TRY(allocate(self, 0, 0));
    TRY(thread_start(&self->growth_thread, "flashstore-grow", grow, self));
    self->has_growth_thread = true;
    return FLASHSTORE_OK;
}

void kv_chunks_free(kv_chunks *self)
{
    if (!self->groups)
        return;
    self->is_closing = true;
    if (self->has_growth_thread)
        pthread_join(self->growth_thread, NULL);
    for (uint32_t group = 0; group < self->geometry->group_count; group++) {
        group_chunks *own = &self->groups[group];
        for (uint32_t chunk = 0; chunk < own->chunk_count; chunk++)
            if (own->chunks[chunk])
                self->allocator->functions->slot_free(self->allocator, own->chunks[chunk],
                                                      bytes_of(self, group, chunk));
        free((void *)own->chunks);
    }
    free(self->groups);
    pthread_cond_destroy(&self->urgent_ended);
    pthread_mutex_destroy(&self->allocation_lock);
}
