#include "tests/libflashstore/sweeps/contents.h"

#include "support/array.h"
#include "tests/harness/weights.h"
#include "tests/libflashstore/sweeps/failure.h"

const char *const lineage_names[LINEAGE_COUNT] = {"model", "group", "ciphertext", "recovered"};
const uint64_t new_versions[RECOVERED] = {4, 2, 3};

void data_fill(uint8_t data[DATA_BYTES], lineage_role lineage, uint64_t version, uint32_t rank)
{
    for (uint64_t page = 0, start = 0; start < DATA_BYTES; page++, start += SMALL_PAGE_BYTES)
        seeded_fill(data + start, min_u64(SMALL_PAGE_BYTES, DATA_BYTES - start),
                    lineage << 24 | rank << 16 | page << 8 | version / (page + 1));
    weights_fill(data, SMALL_PAGE_BYTES, ENCODING_BFLOAT16, lineage << 24 | rank << 16 | version);
    seeded_fill(data + SMALL_PAGE_BYTES + 16, SMALL_PAGE_BYTES - 16, lineage << 24 | rank << 16);
    memset(data + (size_t)BLANK_PAGE * SMALL_PAGE_BYTES, 0, SMALL_PAGE_BYTES);
}

void memory_write(const subject *memory, uint64_t address, const void *bytes, size_t size)
{
    is_spared = true;
    memory->write(address, bytes, size);
    is_spared = false;
}

void memory_guard(const subject *memory, uint64_t address, size_t size)
{
    uint8_t guards[DATA_BYTES];
    memory_write(memory, address, memset(guards, GUARD, size), size);
}

void memory_check(const subject *memory, uint64_t address, const uint8_t *expected, size_t size,
                  bool is_whole)
{
    uint8_t found[DATA_BYTES];
    is_spared = true;
    memory->read(address, found, size);
    is_spared = false;
    if (memcmp(found, expected, size) == 0)
        return;
    require(!is_whole);
    for (size_t i = 0; i < size; i++)
        require(found[i] == expected[i] || found[i] == GUARD);
}
