#include "libflashstore/checkpoint/ciphertext_pass.h"

#include <inttypes.h>

#include "format/extents.h"
#include "format/message.h"
#include "libflashstore/checkpoint/dependencies.h"
#include "libflashstore/checkpoint/key_bundles.h"
#include "libflashstore/packs/message_writer.h"
#include "libflashstore/store/page_lookup.h"
#include "support/bitmap.h"

enum {
    MESSAGES_A_SEARCH = 1024
};

typedef struct receiver {
    flashstore_ciphertext_request request;
    pass *now;
    key_bundles *keys;
    message_writer writer;
    /* These describe the current region. */
    member *owner;
    extent_list taken;
    uint64_t taken_end;
    /* These describe the current request. */
    uint64_t asked_start; /* copies, since the source could change the request */
    uint64_t asked_end;
    uint64_t next_offset;
    bool has_begun;
    kept_error failure;
} receiver;

/* Adds an extent, less any start of it that an earlier request's last message has covered. */
static flashstore_status take_extent(receiver *self, uint64_t start, uint64_t length,
                                     const page_id *id)
{
    uint64_t from = max_u64(start, self->taken_end), end = start + length;
    if (from >= end)
        return FLASHSTORE_OK;
    self->taken_end = end;
    if (page_id_is_zero(id))
        return extent_list_add_zeros(&self->taken, from, end);
    return extent_list_add(&self->taken,
                           (extent){from, (uint32_t)(end - from), (uint32_t)(from - start)}, id);
}

/* Whether the store, or this snapshot, has another message under the same key and nonce. */
static bool repeats_nonce(const capture *snapshot, const pack_entry *entry)
{
    stored_page known[2] = {
        pack_index_find_start(snapshot->index, &entry->id, MESSAGE_NONCE_ID_BYTES)};
    const table_set *own = &snapshot->writer.packs;
    if (table_set_find_start(own, &entry->id, MESSAGE_NONCE_ID_BYTES, &known[1].at))
        known[1].table = own->packs[known[1].at.pack];
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        const pack_entry *other = known[i].table ? stored_page_entry(known[i]) : entry;
        if (other->length != entry->length || memcmp(other->tag, entry->tag, TAG_BYTES) != 0)
            return true;
    }
    return false;
}

static flashstore_status take_sealed(receiver *self, const flashstore_message *message)
{
    capture *snapshot = self->now->capture;
    pack_entry entry;
    const secret_key *key;
    TRY(key_bundles_describe(self->keys, message, self->owner->source.check_every_tag, &entry,
                             &key));
    if (repeats_nonce(snapshot, &entry))
        return FAIL(FLASHSTORE_INVALID,
                    "it has a repeated nonce: another message has the same under key version %u",
                    message->key_version);
    bool is_found = table_set_find(&snapshot->writer.packs, &entry.id, NULL);
    if (!is_found)
        TRY(capture_finds_page(snapshot, &entry.id, self->now->stages, &is_found));
    if (!is_found)
        TRY(message_writer_add(&self->writer, &entry, key, message->data));
    return take_extent(self, message->offset, message->size, &entry.id);
}

static flashstore_status take_plain(receiver *self, const flashstore_message *message)
{
    for (uint64_t done = 0; done < message->size; done += PLAIN_MESSAGE_BYTES) {
        const uint8_t *bytes = (const uint8_t *)message->data + done;
        uint32_t length = (uint32_t)min_u64(PLAIN_MESSAGE_BYTES, message->size - done);
        page_id id = {{0}};
        if (bytes[0] != 0 || memcmp(bytes, bytes + 1, length - 1) != 0)
            TRY(message_writer_seal(&self->writer, bytes, length, &id));
        TRY(take_extent(self, message->offset + done, length, &id));
    }
    return FLASHSTORE_OK;
}

static const char *problem_with(const receiver *self, const flashstore_message *message)
{
    uint64_t region_bytes = self->owner->memory.size;
    if (message->kind < FLASHSTORE_MESSAGE_SEALED || message->kind > FLASHSTORE_MESSAGE_ABSENT)
        return "it is of no known kind";
    if (message->size == 0)
        return "it is empty";
    if (message->kind == FLASHSTORE_MESSAGE_SEALED && message->size > FLASHSTORE_MAX_MESSAGE_BYTES)
        return "it is over the limit of 2 MiB";
    if (message->kind != FLASHSTORE_MESSAGE_ABSENT && !message->data)
        return "its data is NULL";
    if (message->offset > region_bytes || message->size > region_bytes - message->offset)
        return "it runs past the region's end";
    if (message->offset > self->next_offset)
        return "it leaves a gap before it";
    if (self->has_begun && message->offset < self->next_offset)
        return "it overlaps the one before it";
    if (message->offset >= self->asked_end || message->offset + message->size <= self->asked_start)
        return "it lies outside the range that was asked for";
    return NULL;
}

static flashstore_status take_message(receiver *self, const flashstore_message *message)
{
    const char *problem = problem_with(self, message);
    if (problem)
        return FAIL(FLASHSTORE_INVALID, "the messages do not add up: %s", problem);
    TRY(message->kind == FLASHSTORE_MESSAGE_SEALED ? take_sealed(self, message)
        : message->kind == FLASHSTORE_MESSAGE_PLAIN
            ? take_plain(self, message)
            : take_extent(self, message->offset, message->size, &(page_id){{0}}));
    uint64_t end = message->offset + message->size;
    self->now->scanned_bytes += end - self->next_offset;
    self->now->capture->stats.scanned_bytes += end - self->next_offset;
    self->next_offset = end;
    self->has_begun = true;
    return FLASHSTORE_OK;
}

/* Loads the tables that may have these messages, or others with the same nonces. A malformed
 * message is skipped here, and take_message() reports it. */
static flashstore_status search_messages(receiver *self, const flashstore_message *messages,
                                         size_t count)
{
    capture *snapshot = self->now->capture;
    page_id ids[MESSAGES_A_SEARCH];
    for (size_t i = 0; i < count; i++) {
        const flashstore_message *message = &messages[i];
        pack_entry entry;
        if (message->kind != FLASHSTORE_MESSAGE_SEALED || !message->data || message->size == 0 ||
            message->size > FLASHSTORE_MAX_MESSAGE_BYTES ||
            key_bundles_describe(self->keys, message, false, &entry, &(const secret_key *){NULL}) !=
                FLASHSTORE_OK)
            continue;
        ids[i] = entry.id;
        TRY(page_query_add(&snapshot->query, &ids[i]));
    }
    /* Not store_search_new_pages(): a miss would let a repeated nonce through. */
    flashstore_status status =
        store_search_pages(snapshot->lineage->store, &snapshot->index, &snapshot->query);
    snapshot->query.count = 0;
    return status;
}

static flashstore_status take_messages(receiver *self, const flashstore_message *messages,
                                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (i % MESSAGES_A_SEARCH == 0 && !pack_index_is_complete(self->now->capture->index))
            TRY(search_messages(self, &messages[i], min_u64(MESSAGES_A_SEARCH, count - i)));
        flashstore_status status = take_message(self, &messages[i]);
        if (status != FLASHSTORE_OK)
            return flashstore_fail(
                status, "the message of %" PRIu64 " bytes at byte %" PRIu64 ": %s",
                messages[i].size, messages[i].offset, flashstore_error_message());
    }
    return FLASHSTORE_OK;
}

static flashstore_status take_delivery(receiver *self, const flashstore_message *messages,
                                       size_t count, const flashstore_key_bundle *keys,
                                       size_t key_count)
{
    capture *snapshot = self->now->capture;
    if ((count > 0 && !messages) || (key_count > 0 && !keys))
        return FAIL(FLASHSTORE_INVALID, "the messages or the key bundles are NULL");
    TRY(key_bundles_take(self->keys, keys, key_count));
    uint64_t before = snapshot->writer.added_bytes;
    message_writer_begin(&self->writer, count ? messages[count - 1].offset - messages->offset : 0);
    TRY(message_writer_end(&self->writer, take_messages(self, messages, count)));
    TRY(pass_limit_bandwidth(self->now, snapshot->writer.added_bytes - before));
    return self->now->stages ? FLASHSTORE_OK
                             : capture_report(snapshot, snapshot->stats.scanned_bytes);
}

static flashstore_status deliver(flashstore_ciphertext_request *request,
                                 const flashstore_message *messages, size_t message_count,
                                 const flashstore_key_bundle *keys, size_t key_count)
{
    receiver *self = (receiver *)request;
    if (self->failure.status == FLASHSTORE_OK)
        error_keep(&self->failure, take_delivery(self, messages, message_count, keys, key_count));
    flashstore_status status = error_raise(&self->failure);
    return status == STATUS_INTERRUPTED ? FLASHSTORE_CANCELLED : status;
}

static flashstore_status ask(receiver *self, uint64_t start, uint64_t end)
{
    const member *owner = self->owner;
    self->request = (flashstore_ciphertext_request){.struct_size = sizeof self->request,
                                                    .name = owner->name,
                                                    .base = owner->memory.base,
                                                    .offset = start,
                                                    .size = end - start,
                                                    .paused = !self->now->in_background,
                                                    .deliver = deliver};
    self->next_offset = self->asked_start = start;
    self->asked_end = end;
    self->has_begun = false;
    /* A source that fails without a message must not pass off an older one as its own. */
    flashstore_fail(FLASHSTORE_OK, "%s", "its ciphertext source failed");
    error_keep(&self->failure, owner->source.read(owner->source.context, &self->request));
    TRY(error_raise(&self->failure));
    if (self->next_offset < end && !self->now->in_background)
        return FAIL(FLASHSTORE_INVALID,
                    "the messages do not add up: they end at byte %" PRIu64 ", and not %" PRIu64,
                    self->next_offset, end);
    return FLASHSTORE_OK;
}

/* Call this only once the baseline has the extents. A failure before then must leave their pages
 * pending or dirty. */
static void clear_taken_pages(const receiver *self, uint32_t page_bytes)
{
    const member *owner = self->owner;
    for (size_t i = 0; i < self->taken.count;) {
        uint64_t start = self->taken.extents[i].start, end = start;
        while (i < self->taken.count && self->taken.extents[i].start == end)
            end += self->taken.extents[i++].length;
        uint64_t end_page =
            end == owner->memory.size ? divide_up(end, page_bytes) : end / page_bytes;
        for (uint64_t page = divide_up(start, page_bytes); page < end_page; page++) {
            bitmap_unset(owner->pending, page);
            if (owner->tracker)
                bitmap_unset(owner->tracker->dirty, page);
        }
    }
}

static flashstore_status ask_for_wanted(receiver *self, const uint64_t *wanted, uint32_t page_bytes)
{
    uint64_t size = self->owner->memory.size, count = divide_up(size, page_bytes);
    for (uint64_t first = 0, end;
         (first = wanted ? bitmap_next(wanted, first, count) : first) < count;
         first = max_u64(end, self->taken_end / page_bytes)) {
        for (end = first + 1; end < count && (!wanted || bitmap_has(wanted, end));)
            end++;
        if (self->taken_end < min_u64(end * page_bytes, size))
            TRY(ask(self, first * page_bytes, min_u64(end * page_bytes, size)));
    }
    return FLASHSTORE_OK;
}

static flashstore_status take_region(receiver *self, const span *each, uint32_t page_bytes)
{
    capture *snapshot = self->now->capture;
    self->owner = each->owner;
    self->taken.count = self->taken_end = 0;
    /* Pre-copy skips an untracked region, since the cut must read all of it anyway. */
    if (self->now->in_background && !self->owner->tracker)
        return FLASHSTORE_OK;
    flashstore_status status = ask_for_wanted(self, each->selected, page_bytes);
    if (has_failed(status))
        return flashstore_fail(status, "region '%s': %s", self->owner->name,
                               flashstore_error_message());
    TRY(region_overlay(&snapshot->lineage->baseline.map, each->region, &self->taken));
    clear_taken_pages(self, page_bytes);
    return status;
}

static flashstore_status take_regions(receiver *self)
{
    capture *snapshot = self->now->capture;
    const span_list *list = &snapshot->ciphertext.spans;
    TRY(key_bundles_create(&self->keys));
    TRY(workspaces_get(&snapshot->lineage->store->spaces, NOT_ON_A_GPU, &self->writer.host));
    TRY(page_set_select(&snapshot->ciphertext, !self->now->in_background, self->now->audits));
    flashstore_status status = FLASHSTORE_OK;
    for (size_t i = 0; i < list->count && status == FLASHSTORE_OK; i++)
        status = take_region(self, &list->spans[i], list->page_bytes);
    if (!has_failed(status))
        TRY(message_writer_flush(&self->writer));
    return status;
}

flashstore_status ciphertext_pass(pass *now)
{
    capture *snapshot = now->capture;
    if (snapshot->ciphertext.spans.count == 0)
        return FLASHSTORE_OK;
    receiver self = {.now = now,
                     .writer = {.packs = &snapshot->writer,
                                .workers = snapshot->lineage->store->objects.workers}};
    flashstore_status status = take_regions(&self);
    message_writer_free(&self.writer);
    extent_list_free(&self.taken);
    key_bundles_free(self.keys);
    return status;
}
