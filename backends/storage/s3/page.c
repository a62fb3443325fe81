#include "backends/storage/s3/page.h"

#include <stdlib.h>
#include <string.h>

#include "backends/storage/s3/xml.h"
#include "support/array.h"

#define ROOT "ListBucketResult"

enum {
    MAX_ENTRIES = 100 * S3_PAGE_KEYS
};

typedef struct listing {
    s3_page *page;
    char key[ESCAPED_BYTES(S3_MAX_KEY_BYTES)];
    char size[20];
    bool is_listing;
    bool truncated;
    bool escaped;
} listing;

flashstore_status s3_page_add(s3_page *page, text key, uint64_t size)
{
    if (page->count == MAX_ENTRIES)
        return FAIL(FLASHSTORE_IO, "a page has over %d keys", MAX_ENTRIES);
    TRY(ARRAY_RESERVE(page->entries, page->capacity, page->count + 1));
    char *copy = strndup(key.start, key.length);
    if (!copy)
        return FAIL_NO_MEMORY();
    page->entries[page->count++] = (s3_entry){copy, size};
    return FLASHSTORE_OK;
}

void s3_page_clear(s3_page *page)
{
    while (page->count > 0)
        free(page->entries[--page->count].key);
    free(page->entries);
    page->entries = NULL;
    page->capacity = 0;
    *page->next_marker = '\0';
}

static flashstore_status end_entry(listing *self)
{
    if (!*self->size || self->size[strspn(self->size, "0123456789")])
        return FAIL(FLASHSTORE_IO, "an object has no size");
    TRY(s3_page_add(self->page, (text){self->key, strlen(self->key)},
                    strtoull(self->size, NULL, 10)));
    *self->key = *self->size = '\0';
    return FLASHSTORE_OK;
}

static flashstore_status take_element(void *context, const char *path, text value)
{
    listing *self = context;
    text word = text_trimmed(value.start, value.length);
    if (strcmp(path, ROOT "/Contents/Key") == 0)
        return text_copy(self->key, sizeof self->key, value, "a key");
    if (strcmp(path, ROOT "/Contents/Size") == 0)
        return text_copy(self->size, sizeof self->size, word, "a size");
    if (strcmp(path, ROOT "/Contents") == 0)
        return end_entry(self);
    if (strcmp(path, ROOT "/NextContinuationToken") == 0)
        return text_copy(self->page->next_marker, S3_MARKER_BYTES, value, "its token");
    self->truncated |= strcmp(path, ROOT "/IsTruncated") == 0 && text_is(word, "true");
    self->escaped |= strcmp(path, ROOT "/EncodingType") == 0 && text_is(word, "url");
    self->is_listing |= strcmp(path, ROOT) == 0;
    return FLASHSTORE_OK;
}

static void unescape_key(char *key)
{
    for (char *plus = key; (plus = strchr(plus, '+'));)
        *plus = ' ';
    url_unescape(key);
}

flashstore_status s3_page_parse(s3_page *page, text document)
{
    listing self = {.page = page};
    TRY(xml_parse(document, take_element, &self));
    if (!self.is_listing)
        return FAIL(FLASHSTORE_IO, "it is not a " ROOT);
    if (self.truncated && !*page->next_marker)
        return FAIL(FLASHSTORE_IO, "it is cut short, and does not say how to go on");
    if (!self.truncated)
        *page->next_marker = '\0';
    for (size_t i = 0; self.escaped && i < page->count; i++)
        unescape_key(page->entries[i].key);
    return FLASHSTORE_OK;
}
