#include "output/encoded.h"

#include "output/document.h"
#include "output/text.h"

static void print_line(const char *label, uint64_t pages, uint64_t plain_bytes, uint64_t bytes)
{
    if (pages > 0)
        text_line("%-16s %s of %s, stored in %s", label, count_text(pages, "page").text,
                  size_text(plain_bytes).text, size_text(bytes).text);
}

void encoded_print(const flashstore_encoded_usage *usage)
{
    print_line("Compressed:", usage->compressed_pages, usage->compressed_plain_bytes,
               usage->compressed_bytes);
    print_line("Deltas:", usage->delta_pages, usage->delta_plain_bytes, usage->delta_bytes);
}

static void describe(json_t *document, const char *key, uint64_t pages, uint64_t plain_bytes,
                     uint64_t bytes)
{
    json_t *object = json_object();
    document_set_count(object, "pages", pages);
    document_set_count(object, "plain_bytes", plain_bytes);
    document_set_count(object, "stored_bytes", bytes);
    json_object_set_new(document, key, object);
}

void encoded_describe(json_t *document, const flashstore_encoded_usage *usage)
{
    describe(document, "compressed", usage->compressed_pages, usage->compressed_plain_bytes,
             usage->compressed_bytes);
    describe(document, "deltas", usage->delta_pages, usage->delta_plain_bytes, usage->delta_bytes);
}
