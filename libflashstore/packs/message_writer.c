#include "libflashstore/packs/message_writer.h"

#include <stdlib.h>

#include "format/message.h"
#include "support/array.h"
#include "support/secret.h"

enum {
    PACK_KEYS = 64,
    STEP_BLOCKS = 32, /* what one worker copies and sums at a time */
    /* A delivery of so many packs mostly waits for the storage anyway, so it is not copied
     * first. */
    BORROWED_PACKS = 8,
    PLAIN_MESSAGES_A_KEY = 1 << 16
};

/* In secret memory. */
typedef struct plain_sealer {
    page_cipher cipher;
    secret_key key;
    uint8_t nonce[NONCE_BYTES];
    uint32_t sealed_count;
    uint8_t bytes[PLAIN_MESSAGE_BYTES];
} plain_sealer;

/* The message that holds that byte of the pack, or the padding there. */
static uint32_t message_at(const pack_table *table, uint64_t offset)
{
    uint32_t found = 0;
    for (uint32_t left = table->summary.page_count; left > 1; left -= left / 2)
        if (table->entries[found + left / 2].offset <= offset)
            found += left / 2;
    return found;
}

static void copy_range(const message_writer *self, uint64_t from, uint64_t to)
{
    for (uint32_t i = message_at(self->draft.table, from); from < to; i++) {
        const pack_entry *entry = &self->draft.table->entries[i];
        uint64_t end = min_u64(to, entry->offset + entry->length);
        if (self->sources[i] && from < end)
            memcpy(self->slot + from, self->sources[i] + (from - entry->offset), end - from);
        from = max_u64(from, end);
        end = min_u64(to, entry->offset + padded_length(entry->length));
        memset(self->slot + from, 0, end - from);
        from = end;
    }
}

static uint64_t first_open_block(const message_writer *self)
{
    return self->copied_bytes / CHECKSUM_BLOCK_BYTES;
}

/* Each block is summed while it is in the cache. */
static flashstore_status copy_step(void *context, size_t step, uint32_t worker)
{
    (void)worker;
    const message_writer *self = context;
    uint64_t first = first_open_block(self) + step * STEP_BLOCKS;
    uint64_t end =
        min_u64(first + STEP_BLOCKS, divide_up(self->draft.data_bytes, CHECKSUM_BLOCK_BYTES));
    for (uint64_t block = first; block < end; block++) {
        uint64_t from = block * CHECKSUM_BLOCK_BYTES,
                 to = min_u64(from + CHECKSUM_BLOCK_BYTES, self->draft.data_bytes);
        if (!self->borrowed)
            copy_range(self, max_u64(from, self->copied_bytes), to);
        self->sums[block] =
            checksum_of((self->borrowed ? self->borrowed : self->slot) + from, to - from);
    }
    return FLASHSTORE_OK;
}

static flashstore_status copy_pending(message_writer *self)
{
    if (self->copied_bytes == self->draft.data_bytes)
        return FLASHSTORE_OK;
    size_t steps =
        divide_up(divide_up(self->draft.data_bytes, CHECKSUM_BLOCK_BYTES) - first_open_block(self),
                  STEP_BLOCKS);
    TRY(workers_run(self->workers, steps, copy_step, self));
    self->copied_bytes = self->draft.data_bytes;
    return FLASHSTORE_OK;
}

static bool lies_as_in_pack(const message_writer *self)
{
    for (uint32_t i = 0; i < self->draft.table->summary.page_count; i++) {
        const pack_entry *entry = &self->draft.table->entries[i];
        if (!self->sources[i] || entry->length % PAGE_ALIGNMENT != 0 ||
            (uintptr_t)self->sources[i] - (uintptr_t)self->sources[0] != entry->offset)
            return false;
    }
    return self->copied_bytes == 0;
}

flashstore_status message_writer_flush(message_writer *self)
{
    if (!self->slot)
        return FLASHSTORE_OK;
    self->borrowed = self->may_borrow && lies_as_in_pack(self) ? self->sources[0] : NULL;
    TRY(copy_pending(self));
    TRY(page_writer_shrink_draft(&self->draft));
    pack_data data = {&self->host->ring->slots,
                      self->slot,
                      self->borrowed ? self->borrowed : self->slot,
                      self->sums,
                      {0}};
    self->has_borrowed |= self->borrowed != NULL;
    self->slot = NULL;
    self->borrowed = NULL;
    TRY(pack_builder_put(&self->packs->builder, &self->draft, &data));
    return page_writer_poll(self->packs);
}

void message_writer_begin(message_writer *self, uint64_t bytes)
{
    const ring *own = self->host->ring;
    self->may_borrow = bytes >= (uint64_t)BORROWED_PACKS * own->slot_bytes;
}

flashstore_status message_writer_end(message_writer *self, flashstore_status so_far)
{
    kept_error failure = {0};
    error_keep(&failure, so_far);
    self->may_borrow = false;
    self->borrowed = NULL;
    if (so_far == FLASHSTORE_OK && self->slot)
        error_keep(&failure, copy_pending(self));
    for (bool all_durable = !self->has_borrowed; !all_durable;
         all_durable = pack_builder_is_idle(&self->packs->builder))
        error_keep(&failure, page_writer_wait(self->packs, &all_durable));
    self->has_borrowed = false;
    return error_raise(&failure);
}

static flashstore_status open_pack(message_writer *self)
{
    workspace *host = self->host;
    if (!self->sources && !(self->sources = calloc(host->shape.pages, sizeof *self->sources)))
        return FAIL_NO_MEMORY();
    if (!self->sums &&
        !(self->sums = calloc(host->ring->slot_bytes / CHECKSUM_BLOCK_BYTES, sizeof *self->sums)))
        return FAIL_NO_MEMORY();
    workspace_expect(host, 2 * self->packs->added_bytes, THROUGH_RING);
    TRY(page_writer_begin_draft(self->packs, PACK_KEYS, host->shape.pages, &self->draft,
                                &self->number));
    self->copied_bytes = 0;
    void *slot = NULL;
    TRY(lane_queue_borrow(&self->packs->lanes, &host->ring->slots, &slot));
    self->slot = slot;
    return FLASHSTORE_OK;
}

/* Returns the key's number in the pack, or the count of keys if it is not there. */
static uint32_t find_key(const pack_table *table, const secret_key *key)
{
    uint32_t number = 0;
    while (number < table->summary.key_count &&
           !secret_equal(&table->keys[number], key, sizeof *key))
        number++;
    return number;
}

/* Reserves the message's place in the pack. With no `ciphertext`, the caller copies the bytes to
 * `*offset`. */
static flashstore_status place(message_writer *self, const pack_entry *entry, const secret_key *key,
                               const uint8_t *ciphertext, uint32_t *offset)
{
    if (self->slot && (self->draft.table->summary.page_count == self->host->shape.pages ||
                       self->draft.data_bytes + entry->length > self->host->ring->slot_bytes ||
                       find_key(self->draft.table, key) == PACK_KEYS))
        TRY(message_writer_flush(self));
    if (!self->slot)
        TRY(open_pack(self));
    const pack_table *table = self->draft.table;
    uint32_t key_number = find_key(table, key);
    if (key_number == table->summary.key_count)
        pack_draft_add_key(&self->draft, key);
    self->sources[table->summary.page_count] = ciphertext;
    *offset = self->draft.data_bytes;
    return page_writer_add_entry(self->packs, &self->draft, self->number, entry, key_number);
}

flashstore_status message_writer_add(message_writer *self, const pack_entry *entry,
                                     const secret_key *key, const uint8_t *ciphertext)
{
    return place(self, entry, key, ciphertext, &(uint32_t){0});
}

static flashstore_status prepare_sealer(message_writer *self)
{
    if (!self->sealer) {
        if (!(self->sealer = secret_allocate(sizeof *self->sealer)))
            return FAIL_NO_MEMORY();
        TRY(page_cipher_init(&self->sealer->cipher));
    }
    plain_sealer *sealer = self->sealer;
    if (sealer->sealed_count++ % PLAIN_MESSAGES_A_KEY == 0) {
        page_cipher_forget_key(&sealer->cipher);
        TRY(random_fill(&sealer->key, sizeof sealer->key));
        TRY(random_fill(sealer->nonce, sizeof sealer->nonce));
    }
    nonce_advance(sealer->nonce, 1);
    return FLASHSTORE_OK;
}

flashstore_status message_writer_seal(message_writer *self, const uint8_t *plaintext,
                                      uint32_t length, page_id *id)
{
    TRY(prepare_sealer(self));
    plain_sealer *sealer = self->sealer;
    batch_page page = {.length = length};
    memcpy(page.nonce, sealer->nonce, NONCE_BYTES);
    TRY(page_cipher_seal(&sealer->cipher, &sealer->key, &page,
                         memcpy(sealer->bytes, plaintext, length)));
    pack_entry entry = pack_entry_at(0, length, 0);
    uint32_t offset;
    memcpy(entry.nonce, page.nonce, NONCE_BYTES);
    memcpy(entry.tag, page.tag, TAG_BYTES);
    TRY(message_set_id(&entry, &sealer->key));
    TRY(place(self, &entry, &sealer->key, NULL, &offset));
    memcpy(self->slot + offset, sealer->bytes, length);
    *id = entry.id;
    return FLASHSTORE_OK;
}

void message_writer_free(message_writer *self)
{
    if (self->slot)
        pool_give(&self->host->ring->slots, self->slot);
    if (self->sealer)
        page_cipher_release(&self->sealer->cipher);
    secret_free(self->sealer, sizeof *self->sealer);
    free((void *)self->sources);
    free(self->sums);
}
