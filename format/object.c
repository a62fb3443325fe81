#include "format/object.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "format/hex.h"
#include "support/array.h"

_Static_assert(sizeof(object_reference) == REFERENCE_BYTES, "padding would upset memcmp()");

const char *object_folder(object_kind kind)
{
    static const char *const folders[] = {[OBJECT_PACK] = "packs/",
                                          [OBJECT_MANIFEST] = "manifests/",
                                          [OBJECT_CATALOG] = "catalogs/",
                                          [OBJECT_RESERVE] = "reserve/",
                                          [OBJECT_INDEX] = "index/"};
    return folders[kind];
}

unsigned object_copies(object_kind kind)
{
    return kind == OBJECT_CATALOG ? CATALOG_COPIES : 1;
}

static object_name name_between(const char *prefix, const object_id *id, const char *suffix)
{
    char authority[2 * sizeof id->authority + 1], random[2 * sizeof id->random + 1];
    hex_text(authority, id->authority, sizeof id->authority);
    hex_text(random, id->random, sizeof id->random);
    object_name name;
    snprintf(name.text, sizeof name.text, "%s%s-%016" PRIx64 "-%s%s", prefix, authority,
             id->sequence, random, suffix);
    return name;
}

object_name object_name_after(const char *prefix, const object_id *id)
{
    return name_between(prefix, id, "");
}

object_name object_name_of(object_kind kind, const object_id *id, unsigned copy)
{
    return name_between(object_folder(kind), id, copy ? ".copy" : "");
}

bool object_name_matches(const char *name, const object_name *pattern)
{
    const char *next = pattern->text;
    for (; *next && *name; next++, name++)
        if (*next == '0' ? !strchr("0123456789abcdef", *name) : *name != *next)
            return false;
    return *next == *name;
}

bool object_name_is_ours(object_kind kind, const char *name)
{
    for (unsigned copy = 0; copy < object_copies(kind); copy++) {
        object_name pattern = object_name_of(kind, &(object_id){0}, copy);
        if (object_name_matches(name, &pattern))
            return true;
    }
    return false;
}

object_id object_id_parse(const char *text)
{
    object_id id = {0};
    const char *sequence = text + 2 * sizeof id.authority + 1;
    hex_parse(id.authority, text, sizeof id.authority);
    id.sequence = strtoull(sequence, NULL, 16);
    hex_parse(id.random, sequence + 2 * sizeof id.sequence + 1, sizeof id.random);
    return id;
}

object_id object_id_of(object_kind kind, const object_name *name)
{
    return object_id_parse(name->text + strlen(object_folder(kind)));
}

static const uint8_t blank_prefix[8];

void catalog_id_make_blank(object_id *id)
{
    memcpy(id->random, blank_prefix, sizeof blank_prefix);
}

bool catalog_id_is_blank(const object_id *id)
{
    return id->sequence == 0 || memcmp(id->random, blank_prefix, sizeof blank_prefix) == 0;
}

int compare_object_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(object_id));
}

bool object_id_equal(const object_id *a, const object_id *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

bool reference_equal(const object_reference *a, const object_reference *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

void object_id_encode(encoder *out, const object_id *id)
{
    encode_bytes(out, id->authority, sizeof id->authority);
    encode_u64(out, id->sequence);
    encode_bytes(out, id->random, sizeof id->random);
}

object_id object_id_decode(decoder *in)
{
    object_id id;
    decode_bytes(in, id.authority, sizeof id.authority);
    id.sequence = decode_u64(in);
    decode_bytes(in, id.random, sizeof id.random);
    return id;
}

void reference_encode(encoder *out, const object_reference *reference)
{
    object_id_encode(out, &reference->id);
    encode_u64(out, reference->data_bytes);
    encode_u64(out, reference->tail_bytes);
    encode_bytes(out, reference->tail_hash, sizeof reference->tail_hash);
}

object_reference reference_decode(decoder *in)
{
    object_reference reference = {.id = object_id_decode(in)};
    reference.data_bytes = decode_u64(in);
    reference.tail_bytes = decode_u64(in);
    decode_bytes(in, reference.tail_hash, sizeof reference.tail_hash);
    decode_require(in, reference.data_bytes < MAX_SECTION_BYTES &&
                           reference.tail_bytes < MAX_SECTION_BYTES);
    return reference;
}

flashstore_status reference_list_add(reference_list *list, const object_reference *reference)
{
    TRY(ARRAY_RESERVE(list->items, list->capacity, list->count + 1));
    list->items[list->count++] = *reference;
    return FLASHSTORE_OK;
}
