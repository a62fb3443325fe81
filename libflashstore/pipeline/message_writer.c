#include "libflashstore/pipeline/message_writer.h"

#include <stdlib.h>

#include "format/message.h"
#include "support/array.h"
#include "support/secret.h"

enum {
    PACK_KEYS = 64,
    STEP_BYTES = 1 << 20, /* what one worker copies or sums at a time */
    STEP_BLOCKS = STEP_BYTES / CHECKSUM_BLOCK_BYTES,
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

typedef struct summing {
    const message_writer *writer;
    checksum *sums;
} summing;

/* The first message that starts at or after that byte. */
static uint32_t message_from(const message_writer *self, uint64_t offset)
{
    uint32_t first = self->copied_count, end = self->table->summary.page_count;
    while (first < end) {
        uint32_t middle = first + (end - first) / 2;
        if (self->table->entries[middle].offset < offset)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

static uint32_t first_uncopied_byte(const message_writer *self)
{
    return self->table->entries[self->copied_count].offset;
}

static flashstore_status copy_step(void *context, size_t step, uint32_t worker)
{
    (void)worker;
    const message_writer *self = context;
    uint64_t start = first_uncopied_byte(self) + step * STEP_BYTES;
    for (uint32_t i = message_from(self, start), end = message_from(self, start + STEP_BYTES);
         i < end; i++) {
        const pack_entry *entry = &self->table->entries[i];
        uint8_t *place = self->slot + entry->offset;
        if (self->sources[i])
            memcpy(place, self->sources[i], entry->length);
        memset(place + entry->length, 0, padded_length(entry->length) - entry->length);
    }
    return FLASHSTORE_OK;
}

flashstore_status message_writer_copy(message_writer *self)
{
    if (!self->slot || self->copied_count == self->table->summary.page_count)
        return FLASHSTORE_OK;
    size_t steps = divide_up(self->data_bytes - first_uncopied_byte(self), STEP_BYTES);
    TRY(steps == 1 ? copy_step(self, 0, 0) : workers_run(self->workers, steps, copy_step, self));
    self->copied_count = self->table->summary.page_count;
    return FLASHSTORE_OK;
}

static flashstore_status sum_step(void *context, size_t step, uint32_t worker)
{
    (void)worker;
    const summing *self = context;
    size_t start = step * STEP_BYTES;
    checksum_blocks(self->writer->slot + start,
                    smaller(STEP_BYTES, self->writer->data_bytes - start),
                    &self->sums[step * STEP_BLOCKS]);
    return FLASHSTORE_OK;
}

flashstore_status message_writer_flush(message_writer *self)
{
    if (!self->slot)
        return FLASHSTORE_OK;
    TRY(message_writer_copy(self));
    size_t steps = divide_up(self->data_bytes, STEP_BYTES);
    summing work = {self, calloc(steps * STEP_BLOCKS, sizeof(checksum))};
    flashstore_status status =
        work.sums ? workers_run(self->workers, steps, sum_step, &work) : FAIL_NO_MEMORY();
    if (status == FLASHSTORE_OK) {
        status = pack_writer_put_filled(self->packs, &(filled_pack){self->host, self->table,
                                                                    self->slot, self->data_bytes,
                                                                    self->page_bytes, work.sums});
        self->slot = NULL;
    }
    free(work.sums);
    TRY(status);
    return pack_writer_poll(self->packs);
}

static flashstore_status open_pack(message_writer *self)
{
    workspace *host = self->host;
    if (!self->sources && !(self->sources = calloc(host->shape.pages, sizeof *self->sources)))
        return FAIL_NO_MEMORY();
    workspace_expect(host, 2 * self->packs->added_bytes);
    TRY(pack_writer_add_table(self->packs, PACK_KEYS, host->shape.pages, &self->number,
                              &self->table));
    self->table->summary.key_count = 0;
    self->data_bytes = self->page_bytes = self->copied_count = 0;
    void *slot = NULL;
    TRY(lane_queue_borrow(&self->packs->lanes, &host->ring->slots, &slot));
    self->slot = slot;
    return FLASHSTORE_OK;
}

/* Its number in the pack, which is the count of keys if the pack lacks it. */
static uint32_t find_key(const pack_table *table, const secret_key *key)
{
    uint32_t number = 0;
    while (number < table->summary.key_count &&
           !secret_equal(&table->keys[number], key, sizeof *key))
        number++;
    return number;
}

/* With no `ciphertext`, the caller copies it. */
static flashstore_status place(message_writer *self, const pack_entry *entry, const secret_key *key,
                               const uint8_t *ciphertext, pack_entry **placed)
{
    if (self->slot && (self->table->summary.page_count == self->host->shape.pages ||
                       self->data_bytes + entry->length > self->host->ring->slot_bytes ||
                       find_key(self->table, key) == PACK_KEYS))
        TRY(message_writer_flush(self));
    if (!self->slot)
        TRY(open_pack(self));
    TRY(page_index_reserve(&self->packs->packs, 0, 1));

    pack_table *table = self->table;
    uint32_t key_number = find_key(table, key), number = table->summary.page_count++;
    if (key_number == table->summary.key_count)
        table->keys[table->summary.key_count++] = *key;
    *(*placed = &table->entries[number]) = *entry;
    (*placed)->offset = self->data_bytes;
    (*placed)->key = pack_entry_at(0, 0, key_number).key;
    page_index_insert(&self->packs->packs, (page_location){self->number, number});
    self->sources[number] = ciphertext;
    self->data_bytes += padded_length(entry->length);
    self->page_bytes += entry->length;
    self->packs->added_bytes += entry->length;
    return FLASHSTORE_OK;
}

flashstore_status message_writer_add(message_writer *self, const pack_entry *entry,
                                     const secret_key *key, const uint8_t *ciphertext)
{
    return place(self, entry, key, ciphertext, &(pack_entry *){NULL});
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
    pack_entry entry = pack_entry_at(0, length, 0), *placed;
    memcpy(entry.nonce, page.nonce, NONCE_BYTES);
    memcpy(entry.tag, page.tag, TAG_BYTES);
    TRY(message_set_id(&entry, &sealer->key));
    TRY(place(self, &entry, &sealer->key, NULL, &placed));
    memcpy(self->slot + placed->offset, sealer->bytes, length);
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
}
