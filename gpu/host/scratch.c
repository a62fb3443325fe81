#include "gpu/host/scratch.h"

#include "gpu/host/coder.h"
#include "gpu/host/mover.h"
#include "gpu/host/page_hasher.h"
#include "gpu/page_cipher.h"
#include "support/array.h"
#include "support/secret.h"

struct host_scratch {
    uint8_t bytes[MAX_STEP_BYTES];
    page_hasher hasher;
    page_cipher cipher;
    host_coder *coder;           /* or NULL */
    uint8_t *places[STEP_PAGES]; /* of the step's pages, in `bytes` */
    page_id ids[STEP_PAGES];
};

flashstore_status host_scratch_create(const secret_key *id_key, host_scratch **created)
{
    host_scratch *self = secret_allocate(sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    flashstore_status status = page_cipher_init(&self->cipher);
    if (status != FLASHSTORE_OK) {
        host_scratch_destroy(self);
        return status;
    }
    page_hasher_init(&self->hasher, id_key, blake3_best_lanes());
    *created = self;
    return FLASHSTORE_OK;
}

void host_scratch_destroy(host_scratch *self)
{
    if (self) {
        page_cipher_release(&self->cipher);
        host_coder_destroy(self->coder);
    }
    secret_free(self, sizeof *self);
}

flashstore_status host_scratch_scan(host_scratch *self, const lane_batch *work, const step *part)
{
    const fragment *pieces = &work->fragments[part->first_fragment];
    mover reader = {.streams = &work->streams};
    uint8_t *place = self->bytes;
    for (uint32_t i = 0; i < part->fragment_count; place += pieces[i++].length)
        if (pieces[i].stream)
            TRY(mover_add(&reader, &pieces[i], place));
    TRY(mover_finish(&reader));

    place = self->bytes;
    for (uint32_t i = 0; i < part->fragment_count; place += pieces[i++].length)
        page_hasher_add(&self->hasher, pieces[i].stream ? place : fragment_memory(&pieces[i]),
                        pieces[i].length, &work->ids[part->first_fragment + i]);
    page_hasher_finish(&self->hasher);
    return FLASHSTORE_OK;
}

/* Lays the step's pages out as a seal has them in the slot, and returns the bytes they take. */
static uint32_t place_pages(host_scratch *self, const batch_page *pages, uint32_t count)
{
    uint32_t size = 0;
    for (uint32_t i = 0; i < count; i++) {
        self->places[i] = self->bytes + size;
        size += (uint32_t)round_up(pages[i].length, PAGE_ALIGNMENT);
        memset(self->bytes + size - PAGE_ALIGNMENT, 0, PAGE_ALIGNMENT);
    }
    return size;
}

static uint8_t *place_of(const host_scratch *self, const step *part, const fragment *piece)
{
    return self->places[piece->page - part->first_page] + piece->page_offset;
}

/* Runs page_cipher_seal() or page_cipher_open() on each of the step's pages. */
static flashstore_status run_cipher(host_scratch *self, const lane_batch *work, const step *part,
                                    __typeof__(page_cipher_seal) *run)
{
    flashstore_status status = FLASHSTORE_OK;
    for (uint32_t i = 0; i < part->page_count && status == FLASHSTORE_OK; i++) {
        batch_page *page = &work->pages[part->first_page + i];
        status = run(&self->cipher, &work->keys[page->key], page, self->places[i]);
    }
    page_cipher_forget_key(&self->cipher);
    return status;
}

/* Copies the sealed bytes to `start` in the slot, and sums them while they are in the cache. A
 * block that several steps share is summed by the last of them to arrive. */
static void copy_to_slot(const lane_batch *work, const uint8_t *sealed, uint32_t start,
                         uint32_t size, atomic_uint *filled)
{
    for (uint32_t offset = start, taken; offset < start + size; offset += taken, sealed += taken) {
        uint32_t block = offset / CHECKSUM_BLOCK_BYTES;
        uint32_t block_start = block * CHECKSUM_BLOCK_BYTES;
        uint32_t length = (uint32_t)min_u64(work->slot_bytes - block_start, CHECKSUM_BLOCK_BYTES);
        taken = (uint32_t)min_u64(block_start + length, start + size) - offset;
        memcpy(work->slot + offset, sealed, taken);
        if (atomic_fetch_add(&filled[block], taken) + taken == length)
            work->checksums[block] =
                checksum_of(taken == length ? sealed : work->slot + block_start, length);
    }
}

/* Copies the step's pages to their places, and computes the ids of those that are not encoded. */
static flashstore_status gather(host_scratch *self, const lane_batch *work, const step *part)
{
    batch_page *pages = &work->pages[part->first_page];
    const fragment *pieces = &work->fragments[part->first_fragment];
    mover reader = {.streams = &work->streams};
    for (uint32_t i = 0; i < part->fragment_count; i++)
        TRY(mover_add(&reader, &pieces[i], place_of(self, part, &pieces[i])));
    TRY(mover_finish(&reader));

    for (uint32_t i = 0; i < part->page_count; i++)
        if (pages[i].encoding == ENCODING_PLAIN)
            page_hasher_add(&self->hasher, self->places[i], pages[i].length, &pages[i].id);
    page_hasher_finish(&self->hasher);
    return FLASHSTORE_OK;
}

flashstore_status host_scratch_encode(host_scratch *self, const lane_batch *work, const step *part,
                                      atomic_uint *output_bytes)
{
    TRY(host_coder_require(&self->coder));
    place_pages(self, &work->pages[part->first_page], part->page_count);
    TRY(gather(self, work, part));
    for (uint32_t i = 0; i < part->page_count; i++)
        host_coder_encode(self->coder, work, part->first_page + i, self->places[i], output_bytes);
    return FLASHSTORE_OK;
}

flashstore_status host_scratch_seal(host_scratch *self, const lane_batch *work, const step *part,
                                    atomic_uint *filled)
{
    const batch_page *pages = &work->pages[part->first_page];
    uint32_t size = place_pages(self, pages, part->page_count);
    TRY(gather(self, work, part));
    TRY(run_cipher(self, work, part, page_cipher_seal));
    copy_to_slot(work, self->bytes, pages[0].offset, size, filled);
    return FLASHSTORE_OK;
}

static flashstore_status write_zeros(host_scratch *self, const lane_batch *work, const step *part)
{
    const fragment *pieces = &work->fragments[part->first_fragment];
    mover writer = {.streams = &work->streams, .to_fragments = true};
    uint8_t *place = self->bytes;
    for (uint32_t i = 0; i < part->fragment_count; place += pieces[i++].length) {
        memset(pieces[i].stream ? place : fragment_memory(&pieces[i]), 0, pieces[i].length);
        if (pieces[i].stream)
            TRY(mover_add(&writer, &pieces[i], place));
    }
    return mover_finish(&writer);
}

static bool needs_id_check(const batch_page *page)
{
    return page->status == PAGE_GOOD && !page_id_is_message(&page->id);
}

static void check_ids(host_scratch *self, batch_page *pages, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (needs_id_check(&pages[i]))
            page_hasher_add(&self->hasher, self->places[i], pages[i].length, &self->ids[i]);
    page_hasher_finish(&self->hasher);
    for (uint32_t i = 0; i < count; i++)
        if (needs_id_check(&pages[i]) && !page_id_equal(&self->ids[i], &pages[i].id))
            pages[i].status = PAGE_BAD_ID;
}

static flashstore_status scatter_good_pages(host_scratch *self, const lane_batch *work,
                                            const step *part)
{
    check_ids(self, &work->pages[part->first_page], part->page_count);
    const fragment *pieces = &work->fragments[part->first_fragment];
    mover writer = {.streams = &work->streams, .to_fragments = true};
    for (uint32_t i = 0; i < part->fragment_count; i++)
        if (work->pages[pieces[i].page].status == PAGE_GOOD)
            TRY(mover_add(&writer, &pieces[i], place_of(self, part, &pieces[i])));
    return mover_finish(&writer);
}

flashstore_status host_scratch_open(host_scratch *self, const lane_batch *work, const step *part)
{
    if (part->page_count == 0)
        return write_zeros(self, work, part);

    batch_page *pages = &work->pages[part->first_page];
    place_pages(self, pages, part->page_count);
    for (uint32_t i = 0; i < part->page_count; i++)
        memcpy(self->places[i], work->slot + pages[i].offset, pages[i].length);
    TRY(run_cipher(self, work, part, page_cipher_open));
    return scatter_good_pages(self, work, part);
}

flashstore_status host_scratch_decode(host_scratch *self, const lane_batch *work, const step *part)
{
    flashstore_status status = host_coder_require(&self->coder);
    place_pages(self, &work->pages[part->first_page], part->page_count);
    for (uint32_t i = 0; i < part->page_count && status == FLASHSTORE_OK; i++)
        status = host_coder_decode(self->coder, &self->cipher, work, part->first_page + i,
                                   self->places[i]);
    page_cipher_forget_key(&self->cipher);
    TRY(status);
    return scatter_good_pages(self, work, part);
}

static void move_block(const lane_batch *work, const block_place *place, uint8_t *page,
                       bool gathering)
{
    for (uint32_t i = 0; i < place->fragment_count; i++) {
        const block_fragment *piece = &work->layout[place->first_fragment + i];
        uint8_t *memory = (uint8_t *)(uintptr_t)(piece->address + place->block * piece->stride);
        uint8_t *held = page + piece->page_offset;
        memcpy(gathering ? held : memory, gathering ? memory : held, piece->length);
    }
}

flashstore_status host_scratch_seal_blocks(host_scratch *self, const lane_batch *work,
                                           const step *part)
{
    const batch_page *pages = &work->pages[part->first_page];
    const block_place *places = &work->places[part->first_page];
    place_pages(self, pages, part->page_count);
    for (uint32_t i = 0; i < part->page_count; i++)
        move_block(work, &places[i], self->places[i], true);
    TRY(run_cipher(self, work, part, page_cipher_seal));
    for (uint32_t i = 0; i < part->page_count; i++)
        memcpy(places[i].ciphertext, self->places[i], round_up(pages[i].length, PAGE_ALIGNMENT));
    return FLASHSTORE_OK;
}

flashstore_status host_scratch_open_blocks(host_scratch *self, const lane_batch *work,
                                           const step *part)
{
    const batch_page *pages = &work->pages[part->first_page];
    const block_place *places = &work->places[part->first_page];
    place_pages(self, pages, part->page_count);
    for (uint32_t i = 0; i < part->page_count; i++)
        memcpy(self->places[i], places[i].ciphertext, pages[i].length);
    TRY(run_cipher(self, work, part, page_cipher_open));
    for (uint32_t i = 0; i < part->page_count; i++)
        if (pages[i].status == PAGE_GOOD)
            move_block(work, &places[i], self->places[i], false);
    return FLASHSTORE_OK;
}
