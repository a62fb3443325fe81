/* A tail, as the storage hands it over. */
#include "format/tail.h"
#include "format/primitives.h"
#include "tests/fuzz/format/samples.h"

static const char secret_body[] = "the one body that these keys have sealed";
static keyring keys = {.key_count = 2, .store_keys = {{{1}}, {{2}}}};

bool fuzz_one(fuzz_bytes input)
{
    object_reference found = {.tail_bytes = input.size}, referred = found;
    uint8_t *copy = memcpy(fuzz_allocate(input.size), input.data, input.size);
    require_ok(sha256(input.data, input.size, referred.tail_hash));
    decoder body, same_body;
    bool opens = tail_open_found(&keys, OBJECT_CATALOG, &found, input.data, &body) == FLASHSTORE_OK;
    require(opens ==
            (tail_open(&keys, OBJECT_CATALOG, &referred, copy, &same_body) == FLASHSTORE_OK));
    if (opens) {
        require(reference_equal(&found, &referred));
        require(body.left == sizeof secret_body && memcmp(body.next, secret_body, body.left) == 0);
    }
    return opens;
}

void fuzz_make_seeds(void)
{
    encoder tail = {0};
    encode_bytes(&tail, secret_body, sizeof secret_body);
    require_ok(
        tail_seal(&keys, &(object_draft){.kind = OBJECT_CATALOG}, &tail, &(object_reference){0}));
    seed_encoded(&tail);
}
