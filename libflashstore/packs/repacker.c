#include "libflashstore/packs/repacker.h"

#include <stdlib.h>

#include "format/tag_checker.h"
#include "support/array.h"
#include "support/cancel.h"
#include "support/secret.h"

enum {
    MOST_PAGES = 1 << 14,      /* in a new pack */
    MOST_READ_BYTES = 8 << 20, /* from a local storage */
    READS_AT_ONCE = 128
};

/* One call of repacker_run(). Each plan fills the slot of one new pack. */
typedef struct repacking {
    repacker *task;
    ring *ring;
    tag_checker *checker;
    const wanted_pages *pages;
    size_t planned_pages;
    fetch_plan *oldest, *newest; /* a list of those that are being read */
    transfer_queue reads;
    pack_builder builder;
    event request_ended;
    pack_table table; /* of the oldest */
    pack_entry entries[MOST_PAGES];
} repacking;

/* Plans one more pack, if it can have a slot. A local storage is read one pack at a time. */
static flashstore_status add_plan(repacking *self)
{
    bool is_remote = storage_is_remote(self->task->source);
    void *slot = NULL;
    if (!self->oldest)
        TRY(pool_take(&self->ring->slots, &slot));
    else if (!is_remote || !(slot = pool_try_take(&self->ring->slots)))
        return FLASHSTORE_OK;
    fetch_limits limits = {.pages = MOST_PAGES,
                           .keys = MAX_PACK_KEYS,
                           .slot_bytes = self->ring->slot_bytes,
                           .reads = MAX_PACK_KEYS,
                           .read_bytes = is_remote ? NETWORK_PACK_BYTES : MOST_READ_BYTES};
    fetch_plan *plan = NULL;
    flashstore_status status =
        fetch_plan_create(self->task->index, &limits, &self->pages->pages[self->planned_pages],
                          self->pages->count - self->planned_pages, slot, &plan);
    if (status != FLASHSTORE_OK) {
        pool_give(&self->ring->slots, slot);
        return status;
    }
    self->planned_pages += plan->wanted_count;
    *(self->oldest ? &self->newest->next : &self->oldest) = plan;
    self->newest = plan;
    return FLASHSTORE_OK;
}

static void drop_oldest(repacking *self)
{
    fetch_plan *plan = self->oldest;
    self->oldest = plan->next;
    if (plan->slot)
        pool_give(&self->ring->slots, plan->slot);
    free(plan);
}

static bool has_read_to_start(const repacking *self)
{
    return self->oldest && self->newest->started_reads < self->newest->read_count;
}

static flashstore_status start_reads(repacking *self)
{
    while (self->reads.uncollected < READS_AT_ONCE) {
        if (!has_read_to_start(self) && self->planned_pages < self->pages->count)
            TRY(add_plan(self));
        if (!has_read_to_start(self))
            break;
        fetch_start(self->newest, &self->reads, READS_AT_ONCE);
    }
    return FLASHSTORE_OK;
}

/* Adds a page to the draft, and closes any gap that a lost one has left before it. */
static void keep_page(pack_draft *draft, uint8_t *slot, const pack_entry *entry,
                      const uint8_t *bytes, uint32_t key_number)
{
    uint8_t *place = slot + pack_draft_add_page(draft, entry, key_number)->offset;
    if (bytes != place)
        memmove(place, bytes, entry->length);
    memset(place + entry->length, 0, padded_length(entry->length) - entry->length);
}

/* `key_numbers` has, for each key of the read's pack, its number in the draft plus one, or 0. */
static flashstore_status keep_good_pages(repacking *self, const pack_read *read, pack_draft *draft,
                                         uint32_t *key_numbers)
{
    const repacker *task = self->task;
    const uint8_t *bytes = read->transfer.request.pieces->data;
    for (size_t i = 0; i < read->wanted_count; i++) {
        const pack_entry *entry = &read->table->entries[read->wanted[i].location.entry];
        const secret_key *key = &read->table->keys[entry->key];
        bool holds = false;
        TRY(tag_checker_check(self->checker, key, entry, bytes, &holds));
        if (holds && key_numbers[entry->key] == 0)
            key_numbers[entry->key] = pack_draft_add_key(draft, key) + 1;
        if (holds) {
            TRY(pack_draft_set_next_form(
                draft, pack_table_form(read->table, read->wanted[i].location.entry), MOST_PAGES));
            keep_page(draft, read->plan->slot, entry, bytes, key_numbers[entry->key] - 1);
        } else {
            TRY(fetch_report_page(read, i, "fails authentication", true, &task->on_damage));
        }
        bytes += padded_length(entry->length);
        task->progress->done_bytes += padded_length(entry->length);
    }
    return FLASHSTORE_OK;
}

static flashstore_status fill_draft(repacking *self, pack_draft *draft)
{
    uint32_t key_numbers[MAX_PACK_KEYS];
    page_form *former = self->table.forms;
    self->table = (pack_table){.keys = self->table.keys, .entries = self->entries};
    free(former);
    const pack_read *reads = self->oldest->reads;
    for (const pack_read *read = reads; read < reads + self->oldest->read_count; read++) {
        if (read == reads || read->table != read[-1].table)
            memset(key_numbers, 0, read->table->summary.key_count * sizeof *key_numbers);
        if (!read->failed)
            TRY(keep_good_pages(self, read, draft, key_numbers));
    }
    return FLASHSTORE_OK;
}

static bool has_work(const repacking *self)
{
    return self->planned_pages < self->pages->count || self->oldest ||
           !pack_builder_is_idle(&self->builder);
}

static flashstore_status pause_between_packs(const repacking *self)
{
    const repacker *task = self->task;
    if (task->on_pause && has_work(self))
        TRY(task->on_pause(task->context));
    return progress_report(task->progress);
}

static flashstore_status put_oldest(repacking *self)
{
    pack_draft draft = {.table = &self->table};
    TRY(fill_draft(self, &draft));
    if (self->table.summary.page_count > 0) {
        pack_data data = {&self->ring->slots, self->oldest->slot, self->oldest->slot, NULL, {0}};
        self->oldest->slot = NULL;
        self->builder.sequence = self->task->sequence;
        TRY(pack_builder_put(&self->builder, &draft, &data));
    }
    drop_oldest(self);
    return pause_between_packs(self);
}

static flashstore_status step(repacking *self)
{
    if (self->oldest && fetch_is_done(self->oldest))
        return put_oldest(self);
    flashstore_status outcome;
    transfer *ended = transfer_collect(&self->reads, false, &outcome);
    if (ended)
        return fetch_take_read(ended, outcome, &self->task->on_damage, &(fetch_plan *){NULL});
    bool has_put;
    TRY(pack_builder_collect(&self->builder, false, &has_put));
    if (has_put)
        return pause_between_packs(self);
    TRY(start_reads(self));
    event_wait(&self->request_ended, deadline_after_ms(CANCEL_POLL_MS));
    cancel_poll();
    return FLASHSTORE_OK;
}

static flashstore_status move_all(repacking *self)
{
    TRY(tag_checker_create(&self->checker));
    TRY(pause_between_packs(self));
    while (has_work(self))
        TRY(step(self));
    return FLASHSTORE_OK;
}

flashstore_status repacker_run(repacker *task, const wanted_pages *pages)
{
    if (pages->count == 0)
        return FLASHSTORE_OK;
    workspace *host = NULL;
    TRY(workspaces_get(task->spaces, NOT_ON_A_GPU, &host));
    repacking *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->task = task;
    self->pages = pages;
    self->ring = host->ring;
    self->table.entries = self->entries;
    self->table.keys = secret_allocate(MAX_PACK_KEYS * sizeof(secret_key));
    transfer_queue_init(&self->reads, task->source);
    pack_builder_init(&self->builder, task->target, task->keys);
    self->builder.durable = task->written;
    event_init(&self->request_ended);
    self->reads.wakeup = self->builder.puts.wakeup = &self->request_ended;

    kept_error failure = {0};
    error_keep(&failure, self->table.keys ? move_all(self) : FAIL_NO_MEMORY());
    flashstore_status outcome;
    while (transfer_collect(&self->reads, true, &outcome))
        continue;
    error_keep(&failure, pack_builder_end(&self->builder));
    while (self->oldest)
        drop_oldest(self);
    transfer_queue_free(&self->reads);
    event_free(&self->request_ended);
    tag_checker_free(self->checker);
    secret_free(self->table.keys, MAX_PACK_KEYS * sizeof(secret_key));
    free(self->table.forms);
    free(self);
    return error_raise(&failure);
}
