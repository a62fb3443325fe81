#include "output/document.h"

#include "output/text.h"

#include <stdlib.h>
#include <string.h>

static void *allocate_or_exit(size_t size)
{
    void *memory = malloc(size);
    if (!memory) {
        text_note("out of host memory while preparing the output");
        exit(EXIT_FAILURE);
    }
    return memory;
}

void document_start(void)
{
    json_set_alloc_funcs(allocate_or_exit, free);
}

json_t *document_success(void)
{
    return json_pack("{ss}", "status", flashstore_status_name(FLASHSTORE_OK));
}

static json_t *with_replacement_characters(const char *text)
{
    char *repaired = allocate_or_exit(3 * strlen(text) + 1);
    char *end = repaired;
    while (*text) {
        uint32_t code_point;
        size_t length = text_decode(text, &code_point);
        end = length ? mempcpy(end, text, length) : stpcpy(end, "\xef\xbf\xbd");
        text += length ? length : 1;
    }
    json_t *string = json_stringn(repaired, (size_t)(end - repaired));
    free(repaired);
    return string;
}

static json_t *in_hexadecimal(const char *text)
{
    size_t length = strlen(text);
    char *digits = allocate_or_exit(2 * length + 1);
    for (size_t i = 0; i < length; i++)
        snprintf(digits + 2 * i, 3, "%02x", (uint8_t)text[i]);
    json_t *string = json_stringn(digits, 2 * length);
    free(digits);
    return string;
}

void document_set_text(json_t *object, const char *key, const char *text)
{
    if (!text) {
        json_object_set_new(object, key, json_null());
        return;
    }
    json_t *value = json_string(text);
    if (value) {
        json_object_set_new(object, key, value);
        return;
    }
    char exact_key[64];
    snprintf(exact_key, sizeof exact_key, "%s_hex", key);
    json_object_set_new(object, key, with_replacement_characters(text));
    json_object_set_new(object, exact_key, in_hexadecimal(text));
}

void document_set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(
        object, key, count <= INT64_MAX ? json_integer((int64_t)count) : json_real((double)count));
}

void document_set_snapshot(json_t *object, const char *lineage, uint64_t generation)
{
    document_set_text(object, "lineage", lineage);
    document_set_count(object, "generation", generation);
}

json_t *document_append(json_t *array)
{
    json_t *object = json_object();
    json_array_append_new(array, object);
    return object;
}

json_t *document_set_array(json_t *object, const char *key)
{
    json_t *array = json_array();
    json_object_set_new(object, key, array);
    return array;
}

void document_print(const json_t *document)
{
    json_dumpf(document, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    putchar('\n');
}

void document_set_snapshots(json_t *object, const char *key, const flashstore_listing *listing)
{
    json_t *items = document_set_array(object, key);
    const flashstore_snapshot_info *info;
    for (size_t i = 0; (info = flashstore_listing_at(listing, i)); i++)
        document_set_snapshot(document_append(items), info->lineage, info->generation);
}
