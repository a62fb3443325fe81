/* A pack's table: its data keys, and what it takes to find and open each of its pages. */
#ifndef FORMAT_PACK_TABLE_H
#define FORMAT_PACK_TABLE_H

#include "format/encoding.h"
#include "format/object.h"

enum {
    MAX_PACK_PAGES = 1 << 20,
    MAX_PACK_KEYS = 1 << 10,
    MAX_PACK_DATA_BYTES = 1 << 30,
    PACK_SUMMARY_BYTES = REFERENCE_BYTES + 8
};

/* There can be an entry in memory for every page of a store, hence the bit-fields. */
typedef struct pack_entry {
    page_id id;
    uint8_t nonce[NONCE_BYTES];
    uint8_t tag[TAG_BYTES];
    uint32_t offset;      /* in the pack's data */
    unsigned length : 22; /* as it is stored */
    unsigned key : 10;
} pack_entry;

/* What a catalog says of a pack. */
typedef struct pack_summary {
    object_reference reference;
    uint32_t key_count;
    uint32_t page_count;
} pack_summary;

typedef struct pack_table {
    pack_summary summary;
    secret_key *keys;
    pack_entry *entries; /* in order of offset */
    page_form *forms;    /* one for each entry; NULL if all are plain */
} pack_table;

static inline const page_form *pack_table_form(const pack_table *table, uint32_t entry)
{
    static const page_form plain = {.encoding = ENCODING_PLAIN};
    return table->forms ? &table->forms[entry] : &plain;
}

/* The length of an entry's page once it is decoded. */
static inline uint32_t pack_table_page_bytes(const pack_table *table, uint32_t entry)
{
    const page_form *form = pack_table_form(table, entry);
    return form->encoding == ENCODING_PLAIN ? table->entries[entry].length : form->page_bytes;
}

/* The arguments must be within the limits above. */
static inline pack_entry pack_entry_at(uint32_t offset, uint32_t length, uint32_t key)
{
    return (pack_entry){
        .offset = offset, .length = length & ((1 << 22) - 1), .key = key & (MAX_PACK_KEYS - 1)};
}

/* The bytes that a page takes in a pack's data. */
static inline uint32_t padded_length(uint32_t length)
{
    return (length + PAGE_ALIGNMENT - 1) / PAGE_ALIGNMENT * PAGE_ALIGNMENT;
}

/* Whether the pack has encoded pages, which the length of its tail shows. */
bool pack_has_forms(const pack_summary *pack);

void pack_summary_encode(encoder *out, const pack_summary *summary);
pack_summary pack_summary_decode(decoder *in);

/* The summary of the pack at `reference`, from its table's `body`, which is left as it is. */
MUST_CHECK flashstore_status pack_summary_of(decoder body, const object_reference *reference,
                                             pack_summary *summary);

/* Leaves room for a trailer, so that sealing does not move the keys. */
void pack_table_encode(encoder *out, const pack_table *table);

/* Fills the keys and entries of `table`, which must have room for the counts in its summary. It
 * must have room for forms exactly if pack_has_forms() says so. */
MUST_CHECK flashstore_status pack_table_decode(decoder *in, pack_table *table);

#endif
