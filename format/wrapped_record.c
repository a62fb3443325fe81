#include "format/wrapped_record.h"

#include <string.h>

#include "format/hex.h"
#include "format/primitives.h"
#include "support/array.h"
#include "support/secret.h"

#define MAGIC "FLSHWRAP"
#define NAME_LABEL "flashstore record name"
#define KEY_LABEL "flashstore record key"

enum {
    VERSION = 1,
    MAGIC_BYTES = sizeof MAGIC - 1,
    SALT_BYTES = 32,
    HASH_BYTES = 32,
    HEADER_BYTES = MAGIC_BYTES + 2 + SALT_BYTES
};

flashstore_status swap_history_advance(swap_history *history)
{
    uint64_t version = 0;
    while (version == 0)
        TRY(random_fill(&version, sizeof version));
    if (history->count++ == 0)
        history->origin = version;
    history->known = (uint16_t)min_u64(history->known + 1U, REMEMBERED_SWAPS);
    memmove(history->versions + 1, history->versions, (history->known - 1U) * sizeof version);
    history->versions[0] = version;
    return FLASHSTORE_OK;
}

uint64_t swap_history_version_at(const swap_history *history, uint64_t count)
{
    return count <= history->count && history->count - count < history->known
               ? history->versions[history->count - count]
               : 0;
}

flashstore_status wrapped_record_name(const secret_key *secret, const char *name,
                                      object_name *object)
{
    uint8_t hash[HASH_BYTES];
    secret_key keyed;
    TRY(sha256(name, strlen(name), hash));
    TRY(derive_key(secret, hash, sizeof hash, (const uint8_t *)NAME_LABEL, strlen(NAME_LABEL),
                   &keyed));
    hex_text(stpcpy(object->text, WRAPPED_RECORD_FOLDER), hash, 8);
    hex_text(stpcpy(object->text + WRAPPED_NAME_PREFIX_BYTES, "-"), keyed.bytes, 16);
    return FLASHSTORE_OK;
}

/* `bytes` are all of a wrapped record, with its header and room for its tag. */
static flashstore_status crypt_body(const secret_key *secret, const char *name,
                                    cipher_direction direction, uint8_t *bytes, size_t size)
{
    uint8_t info[sizeof KEY_LABEL - 1 + HASH_BYTES];
    TRY(sha256(name, strlen(name), mempcpy(info, KEY_LABEL, strlen(KEY_LABEL))));
    secret_key key;
    flashstore_status status = derive_key(secret, bytes, HEADER_BYTES, info, sizeof info, &key);
    if (status == FLASHSTORE_OK)
        status = crypt_numbered(&key, 0, direction, bytes + HEADER_BYTES,
                                size - HEADER_BYTES - TAG_BYTES, bytes + size - TAG_BYTES);
    secret_wipe(&key, sizeof key);
    return status;
}

flashstore_status wrapped_record_seal(const secret_key *secret, const char *name,
                                      const swap_history *history, const void *record, size_t size,
                                      encoder *out)
{
    uint8_t salt[SALT_BYTES];
    TRY(random_fill(salt, sizeof salt));
    encode_reserve(out, WRAPPED_RECORD_MAX_BYTES - FLASHSTORE_MAX_RECORD_BYTES + size);
    encode_bytes(out, MAGIC, MAGIC_BYTES);
    encode_u16(out, VERSION);
    encode_bytes(out, salt, sizeof salt);
    encode_u64(out, history->origin);
    encode_u64(out, history->count);
    encode_u16(out, history->known);
    for (size_t i = 0; i < history->known; i++)
        encode_u64(out, history->versions[i]);
    encode_bytes(out, record, size);
    encode_bytes(out, (uint8_t[TAG_BYTES]){0}, TAG_BYTES);
    TRY(encode_finish(out));
    return crypt_body(secret, name, CIPHER_SEAL, out->bytes, out->size);
}

static bool decode_history(decoder *in, swap_history *history)
{
    history->origin = decode_u64(in);
    history->count = decode_u64(in);
    history->known = decode_u16(in);
    decode_require(in, history->known >= 1 &&
                           history->known <= min_u64(history->count, REMEMBERED_SWAPS));
    for (size_t i = 0; !in->failed && i < history->known; i++)
        decode_require(in, (history->versions[i] = decode_u64(in)) != 0);
    return !in->failed;
}

flashstore_status wrapped_record_open(const secret_key *secret, const char *name, uint8_t *bytes,
                                      size_t size, swap_history *history, decoder *record)
{
    if (size < HEADER_BYTES + TAG_BYTES || memcmp(bytes, MAGIC, MAGIC_BYTES) != 0)
        return FAIL(FLASHSTORE_DAMAGED, "it is no wrapped record");
    if (decode_u16(&(decoder){.next = bytes + MAGIC_BYTES, .left = 2}) > VERSION)
        return FAIL(FLASHSTORE_UNSUPPORTED, "it is from a newer release of flashstore, or damaged");
    TRY(crypt_body(secret, name, CIPHER_OPEN, bytes, size));
    *record = (decoder){.next = bytes + HEADER_BYTES, .left = size - HEADER_BYTES - TAG_BYTES};
    if (!decode_history(record, history) || record->left > FLASHSTORE_MAX_RECORD_BYTES)
        return FAIL(FLASHSTORE_DAMAGED, "its body is malformed");
    return FLASHSTORE_OK;
}
