/* Builds packs: fills a table, seals it into a tail, and puts that after the data. page_writer.h,
 * message_writer.h and repacker.h each supply the data. For one thread at a time. */
#ifndef LIBFLASHSTORE_PACKS_BUILDER_H
#define LIBFLASHSTORE_PACKS_BUILDER_H

#include "format/checksum.h"
#include "format/pack_table.h"
#include "format/record.h"
#include "libflashstore/pipeline/transfer.h"

/* Zeroed, it is empty. `items` is the caller's to free. */
typedef struct pack_list {
    pack_summary *items;
    size_t count;
    size_t capacity;
} pack_list;

/* Deletes the packs, ignoring failures, and empties the list. No root may refer to them. */
void pack_list_abandon(pack_list *list, const flashstore_storage *storage);

/* A pack that is being filled. Its table starts with no keys or pages, and must have room for those
 * that the caller adds. */
typedef struct pack_draft {
    pack_table *table;
    uint32_t data_bytes;
    uint32_t page_bytes; /* the same, without padding */
} pack_draft;

/* Returns the key's number. */
uint32_t pack_draft_add_key(pack_draft *draft, const secret_key *key);

/* Adds a copy of the entry with its offset and key filled in, and returns the copy. */
pack_entry *pack_draft_add_page(pack_draft *draft, const pack_entry *entry, uint32_t key_number);

/* Gives the next page that is added a form, if that is not plain. The table's forms are then
 * allocated, with room for `page_room`. */
MUST_CHECK flashstore_status pack_draft_set_next_form(pack_draft *draft, const page_form *form,
                                                      uint32_t page_room);

typedef struct pack_builder {
    uint64_t sequence;      /* set by the caller: that of the root which it has read */
    pack_list *durable;     /* optional: gets each pack once it is durable */
    uint64_t durable_bytes; /* of pages */
    uint64_t written_bytes; /* of whole packs that are durable */
    const keyring *keys;
    transfer_queue puts;
} pack_builder;

/* The builder must stay in place. */
void pack_builder_init(pack_builder *builder, const flashstore_storage *storage,
                       const keyring *keys);

typedef struct pack_data {
    struct pool *slot_home;
    void *slot;           /* goes back to `slot_home` when the put ends */
    const void *bytes;    /* the slot, or memory that lasts until the pack is durable */
    const checksum *sums; /* of each block, or NULL to have them computed */
    window_range range;   /* where the bytes are if `bytes` is NULL */
} pack_data;

/* Gives the draft's table its reference, and starts to put the pack. The table is not needed
 * afterwards. The builder takes over the slot, even on a failure. */
MUST_CHECK flashstore_status pack_builder_put(pack_builder *builder, const pack_draft *draft,
                                              const pack_data *data);

/* Takes the outcome of one put that has ended. With `wait` it waits for one, if any is under way.
 */
MUST_CHECK flashstore_status pack_builder_collect(pack_builder *builder, bool wait,
                                                  bool *collected);

static inline bool pack_builder_is_idle(const pack_builder *builder)
{
    return builder->puts.uncollected == 0;
}

/* Waits for every put, frees the builder, and returns the first failure. */
MUST_CHECK flashstore_status pack_builder_end(pack_builder *builder);

#endif
