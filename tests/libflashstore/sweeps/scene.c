#include "tests/libflashstore/sweeps/scene.h"

#include "support/array.h"
#include "tests/libflashstore/sweeps/failure.h"

static void end_sparing(copy_engine *engine, flashstore_message *messages, size_t *count)
{
    (void)engine, (void)messages, (void)count;
    is_spared = false;
}

/* The engine is spared up to its one delivery. */
static flashstore_status read_ciphertext(void *engine, flashstore_ciphertext_request *request)
{
    is_spared = true;
    return ((copy_engine *)engine)->source.read(engine, request);
}

void scene_begin(scene *self, const site *where, const subject *memory)
{
    static uint64_t engines; /* each has keys of its own */
    copy_engine *engine = copy_engine_create(DATA_BYTES, ++engines);
    engine->longest_message = 2 * SMALL_PAGE_BYTES;
    engine->messages_a_key = 2;
    engine->kinds[BLANK_PAGE - 1] = FLASHSTORE_MESSAGE_PLAIN;
    engine->kinds[BLANK_PAGE] = FLASHSTORE_MESSAGE_ABSENT;
    engine->hook = end_sparing;
    *self = (scene){.where = where,
                    .memory = memory,
                    .engine = engine,
                    .source = {.context = engine, .read = read_ciphertext},
                    .kv = {memory, memory->allocate((size_t)KV_PAGES * KV_PAGE_BYTES)}};
    for (size_t i = 0; i < GROUP_RANKS; i++)
        self->regions[i] = memory->allocate(DATA_BYTES);
}

void scene_close_handles(scene *self)
{
    flashstore_kv_close(self->kv.cache);
    self->kv.cache = NULL;
    for (size_t i = 0; i < RECOVERED; i++)
        for (size_t rank = 0; rank < GROUP_RANKS; rank++)
            flashstore_lineage_close(self->lineages[i][rank]);
    memset(self->lineages, 0, sizeof self->lineages);
    for (size_t i = 0; i < STORE_COUNT; i++)
        flashstore_close(self->stores[i]);
    memset(self->stores, 0, sizeof self->stores);
}

void scene_end(scene *self)
{
    scene_close_handles(self);
    copy_engine_destroy(self->engine);
    self->memory->release(self->kv.blocks);
    for (size_t i = 0; i < GROUP_RANKS; i++)
        self->memory->release(self->regions[i]);
}

flashstore_status scene_open_store(scene *self, store_role store)
{
    if (self->stores[store])
        return FLASHSTORE_OK;
    flashstore_options options = site_options(self->where, store, HOME, FLASHSTORE_OPEN_OR_CREATE);
    if (store != REPLICA)
        return flashstore_open(store_names[store], &options, &self->stores[store]);
    TRY(scene_open_store(self, ORIGINAL));
    return flashstore_open_replica(self->stores[ORIGINAL], store_names[store], &options,
                                   &self->stores[store]);
}

flashstore_status scene_open_lineage(scene *self, lineage_role lineage, uint32_t rank)
{
    if (self->lineages[lineage][rank])
        return FLASHSTORE_OK;
    TRY(scene_open_store(self, ORIGINAL));
    flashstore_lineage *opened;
    TRY(flashstore_lineage_open_rank(self->stores[ORIGINAL], lineage_names[lineage], rank,
                                     lineage == GROUP ? GROUP_RANKS : 1, &opened));
    flashstore_region data = {.name = "data",
                              .base = (void *)(uintptr_t)self->regions[rank],
                              .size = DATA_BYTES,
                              .tracking = self->tracking,
                              .element = FLASHSTORE_ELEMENT_BFLOAT16};
    if (lineage == CIPHERTEXT) {
        data.base = self->engine->memory;
        data.tracking = FLASHSTORE_TRACK_MARKS;
        data.ciphertext_source = &self->source;
    } else if (data.tracking == FLASHSTORE_TRACK_BITMAP) {
        data.bitmap = &self->bitmap;
        data.bitmap_granularity = SMALL_PAGE_BYTES;
    }
    assert_ok(flashstore_lineage_encode(opened, &self->encoding));
    flashstore_status status = flashstore_region_add(opened, &data);
    if (status == FLASHSTORE_OK)
        self->lineages[lineage][rank] = opened;
    else
        flashstore_lineage_close(opened);
    return status;
}

flashstore_status scene_open_cache(scene *self)
{
    TRY(scene_open_store(self, ORIGINAL));
    return self->kv.cache ? FLASHSTORE_OK : kv_engine_open(&self->kv, self->stores[ORIGINAL]);
}

/* Only the pages that change are marked, and only once, so that a mark which is lost shows. */
static flashstore_status write_pages(scene *self, const subject *memory, uint64_t address,
                                     const uint8_t data[DATA_BYTES])
{
    uint8_t old[DATA_BYTES];
    is_spared = true;
    memory->read(address, old, DATA_BYTES);
    memory_write(memory, address, data, DATA_BYTES);
    flashstore_range ranges[DATA_BYTES / SMALL_PAGE_BYTES + 1];
    size_t count = 0;
    for (size_t page = 0, start = 0; start < DATA_BYTES; page++, start += SMALL_PAGE_BYTES) {
        size_t size = min_u64(SMALL_PAGE_BYTES, DATA_BYTES - start);
        if (memcmp(old + start, data + start, size) == 0)
            continue;
        ranges[count++] = (flashstore_range){(void *)(uintptr_t)(address + start), size};
        self->bitmap |= (uint8_t)(1U << page);
    }
    return self->tracking == FLASHSTORE_TRACK_BITMAP ? FLASHSTORE_OK
                                                     : flashstore_mark(ranges, count, NULL);
}

flashstore_status scene_compute(scene *self, lineage_role lineage, uint64_t version, uint32_t rank)
{
    TRY(scene_open_lineage(self, lineage, rank));
    uint8_t data[DATA_BYTES];
    data_fill(data, lineage, version, rank);
    if (lineage == CIPHERTEXT)
        return write_pages(self, host_subject(), (uintptr_t)self->engine->memory, data);
    TRY(write_pages(self, self->memory, self->regions[rank], data));
    return lineage == MODEL
               ? flashstore_blob_set(self->lineages[MODEL][0], "step", &version, sizeof version)
               : FLASHSTORE_OK;
}

static flashstore_status save_part(scene *self, uint64_t version, uint32_t rank)
{
    TRY(scene_compute(self, GROUP, version, rank));
    flashstore_part part;
    TRY(flashstore_save_part(self->lineages[GROUP][rank], NULL, &part));
    require(part.size <= sizeof self->part_bytes[rank]);
    self->parts[rank] =
        (flashstore_part){memcpy(self->part_bytes[rank], part.bytes, part.size), part.size};
    return FLASHSTORE_OK;
}

flashstore_status scene_save(scene *self, lineage_role lineage, uint64_t version)
{
    if (lineage != GROUP) {
        TRY(scene_compute(self, lineage, version, 0));
        return flashstore_save(self->lineages[lineage][0], NULL, NULL);
    }
    TRY(scene_open_store(self, ORIGINAL));
    for (uint32_t rank = 0; rank < GROUP_RANKS; rank++)
        if (!self->parts[rank].bytes)
            TRY(save_part(self, version, rank));
    return flashstore_group_commit(self->stores[ORIGINAL], lineage_names[GROUP], self->parts,
                                   GROUP_RANKS, NULL, NULL);
}
