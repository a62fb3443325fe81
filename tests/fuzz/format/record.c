/* What an authority holds, a record or the note of a move; or an exported key. */
#include "format/key_text.h"
#include "format/move_note.h"
#include "tests/fuzz/format/samples.h"

static keyring keys;

static bool parse_record(fuzz_bytes input)
{
    store_root root;
    if (record_decode(input.data, input.size, &keys, &root) != FLASHSTORE_OK)
        return false;
    char *text;
    require_ok(key_text_encode(&keys, &root, &text));
    require_ok(key_text_decode(text, &keys, &root));
    free(text);
    encoder out = {0};
    record_encode(&out, &keys, &root);
    require_encoded(&out, input);
    return true;
}

static bool parse_note(fuzz_bytes input)
{
    move_note note;
    if (move_note_decode(input.data, input.size, &note) != FLASHSTORE_OK)
        return false;
    encoder out = {0};
    move_note_encode(&out, &note);
    require_encoded(&out, input);
    return true;
}

bool fuzz_one(fuzz_bytes input)
{
    return parse_record(input) || parse_note(input) ||
           key_text_decode(fuzz_string(input), &keys, &(store_root){0}) == FLASHSTORE_OK;
}

void fuzz_make_seeds(void)
{
    require_ok(keyring_generate(&keys, DEFAULT_PAGE_BYTES));
    require_ok(keyring_add_key(&keys));
    keyring_add_former_authority(&keys, (const uint8_t *)"a former");
    store_root root = {7, sample_reference(4), {5}};
    encoder out = {0};
    record_encode(&out, &keys, &root);
    seed_encoded(&out);

    char *text;
    require_ok(key_text_encode(&keys, &root, &text));
    fuzz_seed_text(text);
    free(text);

    for (move_stage stage = MOVE_AWAITED; stage <= MOVE_DEPARTED; stage++) {
        move_note_encode(&out,
                         &(move_note){stage, {1}, {2}, "/keys", (const uint8_t *)"record", 6});
        seed_encoded(&out);
    }
}
