#include "gpu/host/coder.h"

#include "gpu/host/codec.h"
#include "gpu/host/mover.h"
#include "support/array.h"
#include "support/secret.h"

struct host_coder {
    uint8_t coded[MAX_PAGE_BYTES];
    uint32_t changes[MAX_PAGE_BYTES / GROUP_ELEMENTS];
    const group_codec *codec;
};

flashstore_status host_coder_require(host_coder **coder)
{
    if (*coder)
        return FLASHSTORE_OK;
    if (!(*coder = secret_allocate(sizeof **coder)))
        return FAIL_NO_MEMORY();
    (*coder)->codec = codec_best();
    return FLASHSTORE_OK;
}

void host_coder_destroy(host_coder *self)
{
    secret_free(self, sizeof *self);
}

/* Gives the result a place in the output. */
static uint8_t *take_output(const lane_batch *work, encoded_page *result, atomic_uint *output_bytes)
{
    result->offset =
        atomic_fetch_add(output_bytes, (uint32_t)round_up(result->length, PAGE_ALIGNMENT));
    return (uint8_t *)(uintptr_t)(work->staging + result->offset);
}

void host_coder_encode(host_coder *self, const lane_batch *work, uint32_t number,
                       const uint8_t *page, atomic_uint *output_bytes)
{
    const page_coding *coding = &work->codings[number];
    const uint32_t length = work->pages[number].length;
    uint8_t *base = (uint8_t *)(uintptr_t)coding->base;
    encoded_page result = {.encoding = ENCODING_PLAIN};
    if (coding->delta_encoding != ENCODING_PLAIN) {
        delta_layout layout =
            codec_compare(self->codec, coding->delta_encoding, page, base, length, self->changes);
        result.delta_bytes = layout.bytes;
        if (layout.bytes <= coding->most_delta_bytes) {
            result.encoding = coding->delta_encoding;
            result.length = layout.bytes;
            codec_write_delta(layout, page, self->changes,
                              take_output(work, &result, output_bytes));
        }
    }
    if (result.encoding == ENCODING_PLAIN && coding->float_encoding != ENCODING_PLAIN &&
        (result.length =
             codec_encode_floats(self->codec, coding->float_encoding, page, length, self->coded))) {
        result.encoding = coding->float_encoding;
        memcpy(take_output(work, &result, output_bytes), self->coded, result.length);
    }
    if (coding->replaces_base)
        memcpy(base, page, length);
    work->encoded[number] = result;
}

static flashstore_status read_base(const lane_batch *work, const page_coding *coding, uint8_t *page,
                                   uint32_t length)
{
    mover reader = {.streams = &work->streams};
    TRY(mover_add(
        &reader,
        &(fragment){.address = coding->base, .length = length, .stream = coding->base_stream},
        page));
    return mover_finish(&reader);
}

/* Several threads may open one stored page, each in its own copy. */
static flashstore_status open_link(host_coder *self, page_cipher *cipher, const lane_batch *work,
                                   batch_page *link, bool *holds)
{
    batch_page own = {.length = link->length};
    memcpy(own.nonce, link->nonce, sizeof own.nonce);
    memcpy(own.tag, link->tag, sizeof own.tag);
    memcpy(self->coded, work->slot + link->offset, link->length);
    TRY(page_cipher_open(cipher, &work->keys[link->key], &own, self->coded));
    if (!(*holds = own.status == PAGE_GOOD))
        __atomic_store_n(&link->status, PAGE_BAD_TAG, __ATOMIC_RELAXED);
    return FLASHSTORE_OK;
}

flashstore_status host_coder_decode(host_coder *self, page_cipher *cipher, const lane_batch *work,
                                    uint32_t number, uint8_t *page)
{
    const page_coding *coding = &work->codings[number - work->stored_count];
    const uint32_t *links = &work->links[coding->first_link];
    const uint32_t length = work->pages[number].length;
    bool starts_with_delta = encoding_is_delta(work->pages[links[0]].encoding);
    bool is_good = !starts_with_delta || coding->base || coding->base_stream;
    if (starts_with_delta && is_good)
        TRY(read_base(work, coding, page, length));
    for (uint32_t i = 0; i < coding->link_count; i++) {
        batch_page *link = &work->pages[links[i]];
        bool holds = false;
        TRY(open_link(self, cipher, work, link, &holds));
        is_good =
            is_good && holds &&
            codec_decode(self->codec, link->encoding, self->coded, link->length, page, length);
    }
    work->pages[number].status = is_good ? PAGE_GOOD : PAGE_BAD_TAG;
    return FLASHSTORE_OK;
}
