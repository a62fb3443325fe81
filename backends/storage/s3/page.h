/* One page of a listing. It is reported only once it is whole, so a second try repeats nothing. */
#ifndef BACKENDS_STORAGE_S3_PAGE_H
#define BACKENDS_STORAGE_S3_PAGE_H

#include "backends/http/text.h"
#include "backends/storage/s3/s3_url.h"

enum {
    S3_PAGE_KEYS = 1000,
    S3_MARKER_BYTES = 4096
};

typedef struct s3_entry {
    char *key;
    uint64_t size;
} s3_entry;

/* Zeroed, it asks for the first page. */
typedef struct s3_page {
    char marker[S3_MARKER_BYTES];      /* where it starts, in the client's own terms */
    char next_marker[S3_MARKER_BYTES]; /* empty if it is the last */
    s3_entry *entries;
    size_t count;
    size_t capacity;
} s3_page;

MUST_CHECK flashstore_status s3_page_add(s3_page *page, text key, uint64_t size);

/* Frees what a try has filled in, and keeps the marker. */
void s3_page_clear(s3_page *page);

/* Fills it from the answer to ListObjectsV2. */
MUST_CHECK flashstore_status s3_page_parse(s3_page *page, text document);

#endif
