/* A wrapped record, as the storage hands it over; or a body, which is sealed here. */
#include "format/wrapped_record.h"
#include "format/primitives.h"
#include "tests/fuzz/format/samples.h"

#define NAME "/the/store"
#define KEY_LABEL "flashstore record key"

enum {
    HEADER_BYTES = 42
};

static const secret_key secret = {{1}};

static fuzz_bytes wrap(const swap_history *history, const void *record, size_t size)
{
    encoder out = {0};
    require_ok(wrapped_record_seal(&secret, NAME, history, record, size, &out));
    return encoded(&out);
}

/* The header is always the same, since a fuzzer's random bytes are. */
static fuzz_bytes seal(fuzz_bytes body)
{
    const size_t size = HEADER_BYTES + body.size + TAG_BYTES;
    uint8_t *bytes = fuzz_allocate(size), info[sizeof KEY_LABEL - 1 + 32] = KEY_LABEL;
    uint8_t *sealed = mempcpy(bytes, wrap(&(swap_history){0}, "", 0).data, HEADER_BYTES);
    memcpy(sealed, body.data, body.size);
    secret_key key;
    require_ok(sha256(NAME, strlen(NAME), info + strlen(KEY_LABEL)));
    require_ok(derive_key(&secret, bytes, HEADER_BYTES, info, sizeof info, &key));
    require_ok(crypt_numbered(&key, 0, CIPHER_SEAL, sealed, body.size, sealed + body.size));
    return (fuzz_bytes){bytes, size};
}

static bool unwrap(fuzz_bytes wrapped)
{
    uint8_t *copy = memcpy(fuzz_allocate(wrapped.size), wrapped.data, wrapped.size);
    swap_history history;
    decoder record;
    if (wrapped_record_open(&secret, NAME, copy, wrapped.size, &history, &record) != FLASHSTORE_OK)
        return false;
    require(fuzz_equal(wrap(&history, record.next, record.left), wrapped.data, wrapped.size));
    require(swap_history_version_at(&history, history.count) == history.versions[0]);
    require(swap_history_version_at(&history, history.count - history.known) == 0);
    return true;
}

bool fuzz_one(fuzz_bytes input)
{
    return unwrap(input) || unwrap(seal(input));
}

void fuzz_make_seeds(void)
{
    swap_history history = {0};
    for (int swaps = 1; swaps <= REMEMBERED_SWAPS + 1; swaps++) {
        require_ok(swap_history_advance(&history));
        if (swaps != 2 && swaps <= REMEMBERED_SWAPS)
            continue;
        fuzz_bytes wrapped = wrap(&history, "a record", 8);
        fuzz_seed(wrapped.data, wrapped.size);
        wrapped = wrap(&history, "a record", 8); /* the seed has freed the first */
        require_ok(wrapped_record_open(&secret, NAME, wrapped.data, wrapped.size,
                                       &(swap_history){0}, &(decoder){0}));
        fuzz_seed(wrapped.data + HEADER_BYTES, wrapped.size - HEADER_BYTES - TAG_BYTES);
    }
}
