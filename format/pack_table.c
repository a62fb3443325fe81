#include "format/pack_table.h"

#include "format/tail.h"

enum {
    ENTRY_BYTES = sizeof(page_id) + NONCE_BYTES + TAG_BYTES + 4 + 2,
    MAX_FORM_BYTES = 1 + 4 + 1 + sizeof(page_id)
};

static size_t plain_tail_bytes(const pack_summary *pack)
{
    return 8 + pack->key_count * sizeof(secret_key) + (size_t)pack->page_count * ENTRY_BYTES +
           TRAILER_BYTES;
}

bool pack_has_forms(const pack_summary *pack)
{
    return pack->reference.tail_bytes > plain_tail_bytes(pack);
}

static void encode_form(encoder *out, const page_form *form)
{
    encode_u8(out, form->encoding);
    if (form->encoding != ENCODING_PLAIN)
        encode_u32(out, form->page_bytes);
    if (encoding_is_delta(form->encoding)) {
        encode_u8(out, form->depth);
        encode_bytes(out, &form->base, sizeof form->base);
    }
}

static page_form decode_form(decoder *in)
{
    page_form form = {.encoding = decode_u8(in)};
    if (form.encoding != ENCODING_PLAIN) {
        form.page_bytes = decode_u32(in);
        decode_require(in, form.encoding < ENCODING_COUNT && form.page_bytes <= MAX_PAGE_BYTES);
    }
    if (encoding_is_delta(form.encoding)) {
        form.depth = decode_u8(in);
        decode_bytes(in, &form.base, sizeof form.base);
        decode_require(in, form.depth > 0 && form.depth <= MAX_DELTA_DEPTH);
    }
    return form;
}

static void decode_forms(decoder *in, pack_table *table)
{
    bool has_encoded = false;
    for (uint32_t i = 0; i < table->summary.page_count && !in->failed; i++) {
        const pack_entry *entry = &table->entries[i];
        table->forms[i] = decode_form(in);
        if (table->forms[i].encoding == ENCODING_PLAIN)
            continue;
        has_encoded = true;
        decode_require(in, entry->length < table->forms[i].page_bytes &&
                               !page_id_is_message(&entry->id));
    }
    decode_require(in, has_encoded);
}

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
    for (uint32_t i = body.left > 0 ? summary->page_count : 0; i > 0; i--)
        decode_form(&body);
    decode_require(&body, is_within_limits(summary));
    return decode_finish(&body);
}

void pack_table_encode(encoder *out, const pack_table *table)
{
    size_t key_bytes = table->summary.key_count * sizeof(secret_key);
    size_t form_count = table->forms ? table->summary.page_count : 0;
    encode_reserve(out, plain_tail_bytes(&table->summary) + form_count * MAX_FORM_BYTES);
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
    for (size_t i = 0; i < form_count; i++)
        encode_form(out, &table->forms[i]);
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
    if (table->forms)
        decode_forms(in, table);
    decode_require(in, offset == summary->reference.data_bytes);
    return decode_finish(in);
}
