/* The tail of a KV pack, as the storage hands it over; or a body, which is sealed here. Before
 * either is the length of the pack's data. */
#include "format/kv_pack.h"
#include "tests/fuzz/format/samples.h"

static const secret_key secret = {{1}};
static const object_name name = {"kv/pack"};

static fuzz_bytes seal(const kv_table *table)
{
    fuzz_bytes tail = {fuzz_allocate(table->tail_bytes), table->tail_bytes};
    require_ok(kv_table_seal(table, &secret, &name, tail.data));
    return tail;
}

static bool open_tail(fuzz_bytes tail, uint32_t data_bytes)
{
    kv_table table, again = {0};
    bool opens = kv_table_allocate(&table, tail.size) == FLASHSTORE_OK;
    if (opens) {
        memcpy(table.tail, tail.data, tail.size);
        opens = kv_table_open(&table, &secret, &name, data_bytes) == FLASHSTORE_OK;
    }
    if (opens) {
        require_ok(kv_table_create(&again, table.records, table.record_count, table.used,
                                   table.used_count));
        require(fuzz_equal(seal(&again), tail.data, tail.size));
    }
    kv_table_free(&table);
    kv_table_free(&again);
    return opens;
}

bool fuzz_one(fuzz_bytes input)
{
    decoder in = decoder_of(input);
    uint32_t data_bytes = decode_u32(&in);
    fuzz_bytes rest = {(uint8_t *)in.next, in.left};
    kv_table plain = {.tail = rest.data, .tail_bytes = rest.size + KV_TRAILER_BYTES};
    return open_tail(rest, data_bytes) || open_tail(seal(&plain), data_bytes);
}

static void seed(const uint8_t *bytes, size_t size)
{
    encoder out = {0};
    encode_u32(&out, 48);
    encode_bytes(&out, bytes, size);
    seed_encoded(&out);
}

void fuzz_make_seeds(void)
{
    kv_label label = {{{1}, {2}}, {3}};
    kv_seal *sealed = fuzz_allocate(kv_seal_bytes(2));
    kv_record records[] = {{&label, sealed, 0, 16, 1}, {&label, sealed, 1, 32, 2}};
    kv_table table;
    require_ok(kv_table_create(&table, records, 2, &label.name, 1));
    seed(table.tail, table.tail_bytes - KV_TRAILER_BYTES);
    seed(seal(&table).data, table.tail_bytes);
    kv_table_free(&table);
}
