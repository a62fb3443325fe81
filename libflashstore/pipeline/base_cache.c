#include "libflashstore/pipeline/base_cache.h"

#include <stdlib.h>

#include "support/array.h"
#include "support/secret.h"

/* Each batch that is put has a key of its own, and numbers its nonces from 0. */
typedef struct cache_entry {
    page_id id; /* zeros while it is empty */
    secret_key key;
    uint8_t tag[TAG_BYTES];
    uint32_t nonce;
    uint32_t length;
    bool is_busy;
} cache_entry;

typedef struct cache_chunk {
    uint8_t *ciphertext; /* or NULL */
    bool is_on_gpu;
    cache_entry *entries;
} cache_chunk;

/* A chunk has a spare page, so that its last entry never ends where another chunk begins. The
 * device joins the copies of adjacent pages, and one copy cannot span two allocations. */
static size_t chunk_bytes(const base_cache *self)
{
    return ((size_t)self->chunk_pages + 1) * self->page_bytes;
}

/* NULL if its chunk has no memory. */
static cache_entry *entry_at(const base_cache *self, uint64_t entry)
{
    size_t chunk = entry / self->chunk_pages;
    return chunk < self->chunk_count && self->chunks[chunk].ciphertext
               ? &self->chunks[chunk].entries[entry % self->chunk_pages]
               : NULL;
}

static flashstore_status allocate_ciphertext(base_cache *self, cache_chunk *chunk)
{
    device *holder = self->space->device;
    if (self->grows_on_gpu) {
        uint64_t address = 0;
        flashstore_status status = holder->functions->allocate(holder, chunk_bytes(self), &address);
        chunk->ciphertext = (uint8_t *)(uintptr_t)address;
        chunk->is_on_gpu = status == FLASHSTORE_OK;
        if (status != FLASHSTORE_NO_MEMORY)
            return status;
        self->grows_on_gpu = false;
    }
    uint8_t *ciphertext = NULL;
    TRY(holder->functions->slot_allocate(holder, chunk_bytes(self), &ciphertext));
    chunk->ciphertext = ciphertext;
    return FLASHSTORE_OK;
}

static flashstore_status add_chunk(base_cache *self, size_t number)
{
    TRY(ARRAY_RESERVE(self->chunks, self->chunk_capacity, number + 1));
    while (self->chunk_count <= number)
        self->chunks[self->chunk_count++] = (cache_chunk){0};
    cache_chunk *chunk = &self->chunks[number];
    if (!chunk->entries &&
        !(chunk->entries = secret_allocate(self->chunk_pages * sizeof *chunk->entries)))
        return FAIL_NO_MEMORY();
    return allocate_ciphertext(self, chunk);
}

void base_cache_free(base_cache *self)
{
    for (size_t i = 0; i < self->chunk_count; i++) {
        device *holder = self->space->device;
        const cache_chunk *chunk = &self->chunks[i];
        if (chunk->is_on_gpu)
            holder->functions->release(holder, (uintptr_t)chunk->ciphertext, chunk_bytes(self));
        else if (chunk->ciphertext)
            holder->functions->slot_free(holder, chunk->ciphertext, chunk_bytes(self));
        secret_free(chunk->entries, self->chunk_pages * sizeof(cache_entry));
    }
    free(self->chunks);
}

static void describe_batch(cache_batch *batch, lane_batch *out)
{
    const base_cache *self = batch->cache;
    out->key_count = out->slot_bytes = 0;
    for (uint32_t i = 0; i < batch->count; i++) {
        const cached_page *page = &batch->pages[i];
        const cache_entry *entry = entry_at(self, page->entry);
        if (i == 0 || !secret_equal(&entry->key, &out->keys[out->key_count - 1], sizeof entry->key))
            out->keys[out->key_count++] = entry->key;
        out->pages[i] = (batch_page){
            .offset = out->slot_bytes, .length = page->length, .key = out->key_count - 1};
        memcpy(out->pages[i].nonce, &entry->nonce, sizeof entry->nonce);
        memcpy(out->pages[i].tag, entry->tag, sizeof entry->tag);
        out->slot_bytes += padded_length(page->length);
        batch->layout[i] = (block_fragment){.address = page->address, .length = page->length};
        out->places[i] =
            (block_place){.ciphertext = self->chunks[page->entry / self->chunk_pages].ciphertext +
                                        page->entry % self->chunk_pages * self->page_bytes,
                          .first_fragment = i,
                          .fragment_count = 1};
    }
    out->page_count = out->fragment_count = batch->count;
    out->layout = batch->layout;
    out->background_multiprocessors = batch->background_multiprocessors;
    out->spin_to_wait = batch->background_multiprocessors == 0;
}

static flashstore_status take_results(void *context, lane_batch *results, void *work,
                                      flashstore_status outcome)
{
    (void)context;
    const cache_batch *batch = work;
    for (uint32_t i = 0; i < batch->count; i++) {
        const cached_page *page = &batch->pages[i];
        cache_entry *entry = entry_at(batch->cache, page->entry);
        entry->is_busy = false;
        if (outcome != FLASHSTORE_OK)
            continue;
        if (batch->task == LANE_OPEN_BLOCKS) {
            *page->is_loaded = results->pages[i].status == PAGE_GOOD;
        } else {
            entry->id = *page->id;
            memcpy(entry->tag, results->pages[i].tag, sizeof entry->tag);
        }
    }
    return outcome;
}

/* Keeps the pages whose entries it can have. `key` is a put's, and NULL for a load. */
static void take_entries(cache_batch *batch, const secret_key *key)
{
    uint32_t kept = 0;
    for (const cached_page *page = batch->pages; page < batch->pages + batch->count; page++) {
        cache_entry *entry = entry_at(batch->cache, page->entry);
        if (!entry || entry->is_busy ||
            (!key && (entry->length != page->length || !page_id_equal(&entry->id, page->id))))
            continue;
        if (key)
            *entry = (cache_entry){.key = *key, .nonce = kept, .length = page->length};
        entry->is_busy = true;
        batch->pages[kept++] = *page;
    }
    batch->count = kept;
}

static flashstore_status start_batch(cache_batch *batch, const secret_key *key)
{
    if (batch->count == 0)
        return FLASHSTORE_OK;
    pool *home = &batch->cache->space->cipher_lanes;
    void *borrowed = NULL;
    TRY(lane_queue_borrow(batch->running, home, &borrowed));
    take_entries(batch, key);
    if (batch->count == 0) {
        pool_give(home, borrowed);
        return FLASHSTORE_OK;
    }
    lane *own = borrowed;
    batch->task = key ? LANE_SEAL_BLOCKS : LANE_OPEN_BLOCKS;
    describe_batch(batch, &own->batch);
    return lane_queue_start_with(batch->running, own, home, batch->task, take_results, batch);
}

flashstore_status base_cache_start_load(cache_batch *batch)
{
    return start_batch(batch, NULL);
}

static flashstore_status make_room(base_cache *self, const cached_page *pages, uint32_t count)
{
    for (uint32_t i = 0; i < count && !self->lacks_memory; i++) {
        flashstore_status status = entry_at(self, pages[i].entry)
                                       ? FLASHSTORE_OK
                                       : add_chunk(self, pages[i].entry / self->chunk_pages);
        if (!(self->lacks_memory = status == FLASHSTORE_NO_MEMORY))
            TRY(status);
    }
    return FLASHSTORE_OK;
}

flashstore_status base_cache_start_put(cache_batch *batch)
{
    TRY(make_room(batch->cache, batch->pages, batch->count));
    secret_key key;
    TRY(random_fill(&key, sizeof key));
    flashstore_status status = start_batch(batch, &key);
    secret_wipe(&key, sizeof key);
    return status;
}
