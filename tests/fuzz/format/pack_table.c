/* What a catalog says of a pack, and then the body of its table. */
#include "format/pack_table.h"
#include "format/tail.h"
#include "tests/fuzz/format/samples.h"

static bool decode(const pack_summary *summary, fuzz_bytes body)
{
    pack_table table = {*summary, fuzz_allocate(summary->key_count * sizeof(secret_key)),
                        fuzz_allocate(summary->page_count * sizeof(pack_entry)), NULL};
    if (pack_has_forms(summary))
        table.forms = fuzz_allocate(summary->page_count * sizeof(page_form));
    decoder in = decoder_of(body);
    if (pack_table_decode(&in, &table) != FLASHSTORE_OK)
        return false;
    for (const pack_entry *each = table.entries; each < table.entries + summary->page_count; each++)
        require(each->key < summary->key_count &&
                (uint64_t)each->offset + each->length <= summary->reference.data_bytes);
    encoder out = {0};
    pack_table_encode(&out, &table);
    require_encoded(&out, body);
    return true;
}

bool fuzz_one(fuzz_bytes input)
{
    decoder in = decoder_of(input);
    pack_summary listed = pack_summary_decode(&in), found;
    fuzz_bytes body = {(uint8_t *)in.next, in.left};
    if (in.failed || listed.reference.tail_bytes != body.size + TRAILER_BYTES)
        return false;
    bool is_found = pack_summary_of(in, &listed.reference, &found) == FLASHSTORE_OK;
    if (is_found)
        decode(&found, body);
    if (!decode(&listed, body))
        return false;
    require(is_found && memcmp(&found, &listed, sizeof found) == 0);
    return true;
}

void fuzz_make_seeds(void)
{
    secret_key keys[] = {{{1}}, {{2}}};
    pack_entry entries[] = {pack_entry_at(0, 17, 1), pack_entry_at(32, 16, 0)};
    page_form forms[] = {{{{3}}, 100, ENCODING_DELTA16, 2}, {{{0}}, 64, ENCODING_BFLOAT16, 0}};
    for (int has_forms = 0; has_forms < 2; has_forms++) {
        pack_table table = {{sample_reference(1), 2, 2}, keys, entries, has_forms ? forms : NULL};
        encoder out = {0};
        pack_table_encode(&out, &table);
        table.summary.reference.tail_bytes = encoded(&out).size + TRAILER_BYTES;
        pack_summary_encode(&out, &table.summary);
        pack_table_encode(&out, &table);
        seed_encoded(&out);
    }
}
