/* A file of the local authority: whole, or without its checksum, which is then added here. */
#include "backends/authority/local/record_file.h"

#include <openssl/sha.h>

#include "tests/fuzz/fuzz.h"

static fuzz_bytes encode(const named_record *record)
{
    fuzz_bytes file = {fuzz_allocate(record_file_size(record)), record_file_size(record)};
    require_ok(record_file_encode(record, file.data));
    return file;
}

static bool parse(const uint8_t *contents, size_t size)
{
    named_record record = {.name = "/store"};
    if (record_file_decode("file", contents, size, &record) != FLASHSTORE_OK)
        return false;
    require(fuzz_equal(encode(&record), contents, size));
    return true;
}

bool fuzz_one(fuzz_bytes input)
{
    uint8_t *summed =
        memcpy(fuzz_allocate(input.size + SHA256_DIGEST_LENGTH), input.data, input.size);
    SHA256(input.data, input.size, summed + input.size);
    return parse(input.data, input.size) || parse(summed, input.size + SHA256_DIGEST_LENGTH);
}

void fuzz_make_seeds(void)
{
    named_record record = {"/store", 3, "record", 6};
    fuzz_seed(encode(&record).data, record_file_size(&record));
    fuzz_seed(encode(&record).data, record_file_size(&record) - SHA256_DIGEST_LENGTH);
}
