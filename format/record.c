#include "format/record.h"

#include <openssl/crypto.h>

#include "support/secret.h"

static const char magic[8] = "FLSHROOT";

enum {
    RECORD_BYTES = sizeof magic + 2 + sizeof(keyring) + 8 + REFERENCE_BYTES + KV_SALT_BYTES
};

bool page_bytes_are_valid(uint64_t page_bytes)
{
    return page_bytes >= MIN_PAGE_BYTES && page_bytes <= MAX_PAGE_BYTES &&
           (page_bytes & (page_bytes - 1)) == 0;
}

flashstore_status keyring_generate(keyring *keys, uint32_t page_bytes)
{
    TRY(random_fill(keys, sizeof *keys));
    keys->page_bytes = page_bytes;
    return FLASHSTORE_OK;
}

bool keyring_equal(const keyring *a, const keyring *b)
{
    return CRYPTO_memcmp(a, b, sizeof *a) == 0;
}

void record_encode(encoder *out, const keyring *keys, const store_root *root)
{
    encode_reserve(out, RECORD_BYTES);
    encode_bytes(out, magic, sizeof magic);
    encode_u16(out, FORMAT_VERSION);
    encode_bytes(out, keys->store_id, sizeof keys->store_id);
    encode_bytes(out, keys->authority_id, sizeof keys->authority_id);
    encode_u32(out, keys->page_bytes);
    encode_bytes(out, &keys->id_key, sizeof keys->id_key);
    encode_bytes(out, &keys->store_key, sizeof keys->store_key);
    encode_u64(out, root->sequence);
    reference_encode(out, &root->catalog);
    encode_bytes(out, root->kv_salt, sizeof root->kv_salt);
}

flashstore_status record_decode(const void *record, size_t size, keyring *keys, store_root *root)
{
    decoder in = {.next = record, .left = size};
    char found[sizeof magic];
    decode_bytes(&in, found, sizeof found);
    unsigned version = decode_u16(&in);
    if (decode_require(&in, memcmp(found, magic, sizeof magic) == 0) && version > FORMAT_VERSION)
        return FAIL(FLASHSTORE_UNSUPPORTED,
                    "it has format version %u, and this flashstore reads up to %d: upgrade it",
                    version, FORMAT_VERSION);

    decode_bytes(&in, keys->store_id, sizeof keys->store_id);
    decode_bytes(&in, keys->authority_id, sizeof keys->authority_id);
    keys->page_bytes = decode_u32(&in);
    decode_bytes(&in, &keys->id_key, sizeof keys->id_key);
    decode_bytes(&in, &keys->store_key, sizeof keys->store_key);
    root->sequence = decode_u64(&in);
    root->catalog = reference_decode(&in);
    decode_bytes(&in, root->kv_salt, sizeof root->kv_salt);
    decode_require(&in, version == FORMAT_VERSION && page_bytes_are_valid(keys->page_bytes) &&
                            (root->sequence == 0) == reference_is_null(&root->catalog));
    if (decode_finish(&in) != FLASHSTORE_OK)
        return FAIL(FLASHSTORE_NO_KEY, "the authority's record of it is malformed");
    return FLASHSTORE_OK;
}
