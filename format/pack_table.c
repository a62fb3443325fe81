#include "format/pack_table.h"

#include "format/tail.h"

enum {
    ENTRY_BYTES = sizeof(page_id) + NONCE_BYTES + TAG_BYTES + 4 + 2
};

static bool is_within_limits(const pack_summary *pack)
{
    return pack->key_count > 0 && pack->key_count <= MAX_PACK_KEYS && pack->page_count > 0 &&
           pack->page_count <= MAX_PACK_PAGES &&
           pack->reference.data_bytes <= MAX_PACK_DATA_BYTES &&
           pack->page_count * sizeof(page_id) < pack->reference.tail_bytes;
}

void pack_summary_encode(encoder *out, const pack_summary *summary)
{
    reference_encode(out, &summary->reference);
    encode_u32(out, summary->key_count);
    encode_u32(out, summary->page_count);
}

pack_summary pack_summary_decode(decoder *in)
{
    pack_summary pack = {.reference = reference_decode(in)};
    pack.key_count = decode_u32(in);
    pack.page_count = decode_u32(in);
    decode_require(in, is_within_limits(&pack));
    return pack;
}

flashstore_status pack_summary_of(decoder body, const object_reference *reference,
                                  pack_summary *summary)
{
    *summary = (pack_summary){*reference, .key_count = decode_count(&body, sizeof(secret_key))};
    decode_span(&body, summary->key_count * sizeof(secret_key));
    summary->page_count = decode_count(&body, ENTRY_BYTES);
    decode_span(&body, (size_t)summary->page_count * ENTRY_BYTES);
    decode_require(&body, is_within_limits(summary));
    return decode_finish(&body);
}

void pack_table_encode(encoder *out, const pack_table *table)
{
    size_t key_bytes = table->summary.key_count * sizeof(secret_key);
    encode_reserve(out,
                   8 + key_bytes + (size_t)table->summary.page_count * ENTRY_BYTES + TRAILER_BYTES);
    encode_u32(out, table->summary.key_count);
    encode_bytes(out, table->keys, key_bytes);
    encode_u32(out, table->summary.page_count);
    for (uint32_t i = 0; i < table->summary.page_count; i++) {
        const pack_entry *entry = &table->entries[i];
        encode_bytes(out, &entry->id, sizeof entry->id);
        encode_bytes(out, entry->nonce, sizeof entry->nonce);
        encode_bytes(out, entry->tag, sizeof entry->tag);
        encode_u32(out, entry->length);
        encode_u16(out, entry->key);
    }
}

flashstore_status pack_table_decode(decoder *in, pack_table *table)
{
    const pack_summary *summary = &table->summary;
    decode_require(in, decode_u32(in) == summary->key_count);
    decode_bytes(in, table->keys, summary->key_count * sizeof(secret_key));
    decode_require(in, decode_u32(in) == summary->page_count);

    uint32_t offset = 0;
    for (uint32_t i = 0; i < summary->page_count && !in->failed; i++) {
        pack_entry *entry = &table->entries[i];
        decode_bytes(in, &entry->id, sizeof entry->id);
        decode_bytes(in, entry->nonce, sizeof entry->nonce);
        decode_bytes(in, entry->tag, sizeof entry->tag);
        uint32_t length = decode_u32(in), key = decode_u16(in);
        decode_require(in, length > 0 && length <= MAX_PAGE_BYTES && key < summary->key_count &&
                               offset < MAX_PACK_DATA_BYTES);
        pack_entry place = pack_entry_at(offset, length, key);
        entry->offset = place.offset;
        entry->length = place.length;
        entry->key = place.key;
        offset += padded_length(length);
    }
    decode_require(in, offset == summary->reference.data_bytes);
    return decode_finish(in);
}
