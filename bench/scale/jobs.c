#include "scale/jobs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <flashstore/flashstore.h>

#include "fatal.h"
#include "process.h"
#include "state.h"

enum {
    SEED = 1,
    PIECE_BYTES = 64, /* of a region or a KV page */
    SNAPSHOT_PAGES = 64,
    KV_BATCH_PAGES = 256
};

typedef void half_fn(const job *self, flashstore *store, span state);

static void time_half(job *self, half_fn *half, span state)
{
    flashstore_options options = {.page_bytes = SMALL_PAGE_BYTES};
    /* The smallest buffers, which both sizes fill, so that they hide little. */
    options.host_buffer_bytes = 64 * MIB;
    double start = now_seconds();
    flashstore *store = scratch_open_store(&self->scratch, options);
    half(self, store, state);
    flashstore_close(store);
    self->seconds += now_seconds() - start;
}

static void there_and_back(job *self, const platform *on, uint64_t bytes, half_fn *there,
                           half_fn *back)
{
    span state = on->allocate(bytes);
    on->fill(state, SEED);
    uint64_t before = process_resident_bytes();
    time_half(self, there, state);
    state_erase(on, state, SEED);
    time_half(self, back, state);
    self->host_bytes = process_peak_resident_bytes() - before;
    state_verify(on, state, SEED);
    on->release(state);
}

static flashstore_lineage *open_in_pieces(flashstore *store, span state, uint64_t piece_bytes)
{
    flashstore_lineage *lineage;
    MUST(flashstore_lineage_open(store, "bench", &lineage));
    for (uint64_t offset = 0; offset < state.size; offset += piece_bytes) {
        char name[48];
        snprintf(name, sizeof name, "layers.%" PRIu64 ".weight", offset / piece_bytes);
        MUST(flashstore_region_add(
            lineage,
            &(flashstore_region){.name = name, .base = state.base + offset, .size = piece_bytes}));
    }
    return lineage;
}

static void save_and_close(flashstore_lineage *lineage)
{
    MUST(flashstore_save(lineage, NULL, NULL));
    flashstore_lineage_close(lineage);
}

static void restore_and_close(flashstore_lineage *lineage)
{
    MUST(flashstore_restore(lineage, FLASHSTORE_LATEST, NULL));
    flashstore_lineage_close(lineage);
}

static void save_whole(const job *self, flashstore *store, span state)
{
    (void)self;
    save_and_close(open_in_pieces(store, state, state.size));
}

static void restore_whole(const job *self, flashstore *store, span state)
{
    (void)self;
    restore_and_close(open_in_pieces(store, state, state.size));
}

void job_of_pages(job *self)
{
    const platform *on = process_platform(self->on_gpu);
    there_and_back(self, on, self->count * SMALL_PAGE_BYTES, save_whole, restore_whole);
}

static void save_pieces(const job *self, flashstore *store, span state)
{
    save_and_close(open_in_pieces(store, state, state.size / self->count));
}

static void restore_pieces(const job *self, flashstore *store, span state)
{
    restore_and_close(open_in_pieces(store, state, state.size / self->count));
}

void job_of_regions(job *self)
{
    there_and_back(self, platform_host(), self->count * PIECE_BYTES, save_pieces, restore_pieces);
}

/* Each save gives a page a word that it never had, and takes the one before back. */
static void save_often(const job *self, flashstore *store, span state)
{
    flashstore_lineage *lineage = open_in_pieces(store, state, state.size);
    for (uint64_t save = 1; save < self->count; save++) {
        uint64_t *word = (uint64_t *)(state.base + save % SNAPSHOT_PAGES * SMALL_PAGE_BYTES);
        *word ^= save;
        MUST(flashstore_save(lineage, NULL, NULL));
        *word ^= save;
    }
    save_and_close(lineage);
}

static void restore_and_tidy(const job *self, flashstore *store, span state)
{
    flashstore_listing *all;
    MUST(flashstore_list(store, NULL, &all));
    if (flashstore_listing_count(all) != self->count)
        fatal("the store lists %zu snapshots", flashstore_listing_count(all));
    flashstore_listing_close(all);
    restore_whole(self, store, state);
    MUST(flashstore_retain(store, "bench", &(flashstore_retention){.keep_last = 1}, NULL));
    MUST(flashstore_gc(store, &(flashstore_gc_options){.now = true}, NULL));
}

void job_of_snapshots(job *self)
{
    there_and_back(self, platform_host(), SNAPSHOT_PAGES * SMALL_PAGE_BYTES, save_often,
                   restore_and_tidy);
}

typedef flashstore_status kv_move_fn(flashstore_kv *cache, const flashstore_kv_batch *batch,
                                     flashstore_kv_request **request);

static void move_kv_pages(const job *self, flashstore *store, span state, kv_move_fn *move)
{
    flashstore_kv_fragment fragment = {.base = state.base, .bytes = PIECE_BYTES};
    flashstore_kv_group group = {
        .fragments = &fragment, .fragment_count = 1, .block_count = (uint32_t)self->count};
    flashstore_kv *cache;
    MUST(flashstore_kv_open(&(flashstore_kv_options){.groups = &group,
                                                     .group_count = 1,
                                                     .pool_bytes = state.size,
                                                     .store = store,
                                                     .tier_bytes = GIB + 16 * state.size},
                            &cache));
    flashstore_kv_page *pages = must_allocate(KV_BATCH_PAGES, sizeof *pages);
    for (uint64_t first = 0; first < self->count; first += KV_BATCH_PAGES) {
        flashstore_kv_batch batch = {.space = &(flashstore_kv_namespace){.model = "bench"},
                                     .pages = pages,
                                     .page_count = min_u64(KV_BATCH_PAGES, self->count - first)};
        for (size_t i = 0; i < batch.page_count; i++) {
            /* Each batch is a conversation. A parent of zeros is none. */
            uint64_t hash = first + i + 1, parent = i > 0 ? hash - 1 : 0;
            pages[i] = (flashstore_kv_page){.block = (uint32_t)(first + i)};
            memcpy(pages[i].hash, &hash, sizeof hash);
            memcpy(pages[i].parent, &parent, sizeof parent);
        }
        flashstore_kv_request *request;
        MUST(move(cache, &batch, &request));
        MUST(flashstore_kv_request_wait(request, -1));
        flashstore_kv_request_close(request);
    }
    MUST(flashstore_kv_flush(cache, -1));
    free(pages);
    flashstore_kv_close(cache);
}

static void put_kv_pages(const job *self, flashstore *store, span state)
{
    move_kv_pages(self, store, state, flashstore_kv_put);
}

static void get_kv_pages(const job *self, flashstore *store, span state)
{
    move_kv_pages(self, store, state, flashstore_kv_get);
}

void job_of_kv_pages(job *self)
{
    there_and_back(self, platform_host(), self->count * PIECE_BYTES, put_kv_pages, get_kv_pages);
}
