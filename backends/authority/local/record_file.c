#include "backends/authority/local/record_file.h"

#include <endian.h>
#include <string.h>

#include <flashstore/sys/authority.h>

static const char heading[] = "flashstore authority record 1\n";

enum {
    HEADING_BYTES = sizeof heading - 1,
    FIXED_BYTES = HEADING_BYTES + 1 + sizeof(uint64_t) + DIGEST_BYTES
};

_Static_assert(FIXED_BYTES + RECORD_MAX_NAME_BYTES + FLASHSTORE_MAX_RECORD_BYTES <=
                   RECORD_FILE_MAX_BYTES,
               "the largest record must be readable");

flashstore_status record_file_name(const char *name, char file_name[DIGEST_TEXT_BYTES])
{
    if (strlen(name) > RECORD_MAX_NAME_BYTES)
        return FAIL(FLASHSTORE_INVALID, "a record's name has %zu bytes; the limit is %d",
                    strlen(name), RECORD_MAX_NAME_BYTES);
    return digest_text_of(name, file_name);
}

size_t record_file_size(const named_record *record)
{
    return FIXED_BYTES + strlen(record->name) + record->size;
}

flashstore_status record_file_encode(const named_record *record, uint8_t *contents)
{
    uint64_t version = htole64(record->version);
    uint8_t *next = mempcpy(contents, heading, HEADING_BYTES);
    next = mempcpy(next, record->name, strlen(record->name));
    *next++ = '\n';
    next = mempcpy(next, &version, sizeof version);
    if (record->size)
        next = mempcpy(next, record->bytes, record->size);
    return digest_of(contents, (size_t)(next - contents), next);
}

static flashstore_status fail_damaged(const char *path, const char *how)
{
    return FAIL(FLASHSTORE_NO_KEY, "the authority's record %s is damaged: %s", path, how);
}

flashstore_status record_file_decode(const char *path, const uint8_t *contents, size_t size,
                                     named_record *record)
{
    if (size < FIXED_BYTES)
        return fail_damaged(path, "it is cut short");
    uint8_t digest[DIGEST_BYTES];
    TRY(digest_of(contents, size - sizeof digest, digest));
    if (memcmp(digest, contents + size - sizeof digest, sizeof digest) != 0)
        return fail_damaged(path, "its checksum is wrong");
    if (memcmp(contents, heading, HEADING_BYTES) != 0)
        return FAIL(FLASHSTORE_UNSUPPORTED,
                    "the authority's record %s is from a newer release of flashstore", path);

    const uint8_t *name = contents + HEADING_BYTES;
    size_t name_bytes = strlen(record->name);
    if (size - FIXED_BYTES < name_bytes || memcmp(name, record->name, name_bytes) != 0 ||
        name[name_bytes] != '\n')
        return fail_damaged(path, "it belongs to another store");
    uint64_t version;
    memcpy(&version, name + name_bytes + 1, sizeof version);
    record->version = le64toh(version);
    record->bytes = name + name_bytes + 1 + sizeof version;
    record->size = size - FIXED_BYTES - name_bytes;
    if (record->version == 0 || record->size > FLASHSTORE_MAX_RECORD_BYTES)
        return fail_damaged(path, "its version or size is impossible");
    return FLASHSTORE_OK;
}
