#include "format/key_text.h"

#include <flashstore/sys/authority.h>

#include <stdlib.h>

#include "format/hex.h"
#include "format/primitives.h"
#include "support/secret.h"

static const char heading[] = "flashstore-key-";

enum {
    HEADING_BYTES = sizeof heading - 1,
    CHECK_BYTES = 8,
    MOST_KEY_BYTES = FLASHSTORE_MAX_RECORD_BYTES + CHECK_BYTES
};

typedef struct key_scratch {
    char text[HEADING_BYTES + 2 * MOST_KEY_BYTES];
    uint8_t bytes[MOST_KEY_BYTES];
} key_scratch;

static flashstore_status write_text(const encoder *record, char **text)
{
    uint8_t hash[32];
    TRY(encode_finish(record));
    TRY(sha256(record->bytes, record->size, hash));
    if (!(*text = malloc(sizeof heading + 2 * (record->size + CHECK_BYTES))))
        return FAIL_NO_MEMORY();
    memcpy(*text, heading, HEADING_BYTES);
    hex_text(*text + HEADING_BYTES, record->bytes, record->size);
    hex_text(*text + HEADING_BYTES + 2 * record->size, hash, CHECK_BYTES);
    return FLASHSTORE_OK;
}

flashstore_status key_text_encode(const keyring *keys, const store_root *root, char **text)
{
    encoder record = {0};
    record_encode(&record, keys, root);
    flashstore_status status = write_text(&record, text);
    encoder_wipe_and_free(&record);
    return status;
}

static flashstore_status decode(const char *text, key_scratch *scratch, keyring *keys,
                                store_root *root)
{
    size_t length = 0;
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3;
    for (; *text && length < sizeof scratch->text; text++)
        if ((uint8_t)*text > ' ')
            scratch->text[length++] = *text;
    if (length < HEADING_BYTES || memcmp(scratch->text, heading, HEADING_BYTES) != 0)
        return FAIL(FLASHSTORE_INVALID, "that is no exported key, which starts with \"%s\"",
                    heading);

    uint8_t hash[32];
    size_t size = (length - HEADING_BYTES) / 2;
    bool is_whole = (length - HEADING_BYTES) % 2 == 0 && size > CHECK_BYTES &&
                    hex_parse(scratch->bytes, scratch->text + HEADING_BYTES, size);
    if (is_whole)
        TRY(sha256(scratch->bytes, size -= CHECK_BYTES, hash));
    if (!is_whole || memcmp(hash, scratch->bytes + size, CHECK_BYTES) != 0)
        return FAIL(FLASHSTORE_INVALID, "the exported key is cut short, or was changed");
    return record_decode(scratch->bytes, size, keys, root);
}

flashstore_status key_text_decode(const char *text, keyring *keys, store_root *root)
{
    key_scratch *scratch = secret_allocate(sizeof *scratch);
    flashstore_status status = scratch ? decode(text, scratch, keys, root) : FAIL_NO_MEMORY();
    secret_free(scratch, sizeof *scratch);
    return status;
}
