/* A name in a listing of the storage. */
#include <stdio.h>

#include "backends/storage/request.h"
#include "format/kv_pack.h"
#include "format/note.h"
#include "tests/fuzz/format/samples.h"

static bool parse(object_kind kind, const char *text)
{
    if (!object_name_is_ours(kind, text))
        return false;
    object_name name;
    require(strlen(text) < sizeof name.text);
    snprintf(name.text, sizeof name.text, "%s", text);
    object_id id = object_id_of(kind, &name);
    require(strcmp(object_name_of(kind, &id, strchr(text, '.') != NULL).text, text) == 0);
    return true;
}

bool fuzz_one(fuzz_bytes input)
{
    const char *text = fuzz_string(input);
    int kinds = kv_pack_id_parse(text, &(kv_pack_id){0});
    note found;
    if (note_parse(text, &found)) {
        require(strcmp(note_name(&found).text, text) == 0);
        kinds++;
    }
    for (object_kind kind = OBJECT_PACK; kind <= LAST_STORED_KIND; kind++)
        kinds += parse(kind, text);
    require(kinds <= object_name_is_valid(text));
    return kinds;
}

void fuzz_make_seeds(void)
{
    object_id id = sample_reference(0xab).id;
    for (object_kind kind = OBJECT_PACK; kind <= LAST_STORED_KIND; kind++)
        fuzz_seed_text(object_name_of(kind, &id, object_copies(kind) - 1).text);
    for (note_kind kind = 0; kind < NOTE_KIND_COUNT; kind++)
        fuzz_seed_text(note_name(&(note){kind, UINT64_MAX, id}).text);
    fuzz_seed_text(kv_pack_name(&(kv_pack_id){1, 2, 3, 4, UINT64_MAX}).text);
}
