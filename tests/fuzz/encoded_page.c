/* An encoding, the page's length in three bytes, and then the encoded page. The host's decoders and
 * the GPU's, whose source runs here in one simulated block, must agree on it. */
#include "gpu/host/codec.h"
#include "tests/fuzz/fuzz.h"
#include "tests/gpu/cuda/simulator/threads.h"

#include "gpu/cuda/kernels/coding.cu" /* NOLINT(bugprone-suspicious-include) */

enum {
    HEADING_BYTES = 4,
    MOST_PAGE_BYTES = 1 << 19 /* two blocks of the widest elements */
};

typedef struct block_job {
    coding_arguments arguments;
    batch_page link;
    uint8_t *page;
    uint32_t length;
    bool *is_good;
} block_job;

static void decode_in_block(const void *argument)
{
    const block_job *job = argument;
    job->is_good[threadIdx.x] = decode_link(&job->arguments, &job->link, job->page, job->length);
}

bool fuzz_one(fuzz_bytes input)
{
    (void)encode_pages, (void)decode_pages;
    if (input.size <= HEADING_BYTES)
        return false;
    uint32_t heading;
    memcpy(&heading, input.data, sizeof heading);
    const uint32_t encoding = (heading & 255) % ENCODING_COUNT;
    const uint32_t length = (heading >> 8) % MOST_PAGE_BYTES + 1;
    const uint32_t size = (uint32_t)input.size - HEADING_BYTES;
    uint8_t *coded = memcpy(fuzz_allocate(size), input.data + HEADING_BYTES, size);

    bool is_good[CODING_THREADS];
    block_job job = {{.buffer = coded},
                     {.length = size, .encoding = encoding},
                     fuzz_allocate(length),
                     length,
                     is_good};
    run_grid(decode_in_block, &job, 1, CODING_THREADS);
    for (size_t i = 0; i < CODING_THREADS; i++)
        require(is_good[i] == is_good[0]);
    for (int best = 0; best < 2; best++) {
        uint8_t *page = fuzz_allocate(length);
        require(codec_decode(best ? codec_best() : &codec_portable, encoding, coded, size, page,
                             length) == is_good[0]);
        require(!is_good[0] || memcmp(page, job.page, length) == 0);
    }
    return is_good[0];
}

void fuzz_make_seeds(void)
{
    static _Alignas(quad) uint8_t page[2500], base[sizeof page], coded[2 * sizeof page];
    static uint8_t seed[HEADING_BYTES + sizeof coded];
    static uint32_t changes[sizeof page];
    const uint32_t length = sizeof page - 20;
    for (size_t i = 0; i < length; i += 53)
        page[i] = (uint8_t)i;
    for (uint32_t encoding = ENCODING_BFLOAT16; encoding < ENCODING_COUNT; encoding++) {
        uint32_t heading = encoding | (length - 1) << 8, size;
        if (encoding_is_delta(encoding)) {
            delta_layout layout =
                codec_compare(codec_best(), encoding, page, base, length, changes);
            codec_write_delta(layout, page, changes, coded);
            size = layout.bytes;
        } else {
            size = codec_encode_floats(codec_best(), encoding, page, length, coded);
        }
        memcpy(seed, &heading, sizeof heading);
        memcpy(seed + HEADING_BYTES, coded, size);
        fuzz_seed(seed, HEADING_BYTES + size);
    }
}
