/* A GPU encodes and decodes as the host does. It is built twice: for a real GPU, and with less data
 * for the simulated driver. */
#include <dlfcn.h>

#include "format/pack_table.h"
#include "gpu/devices.h"
#include "gpu/page_cipher.h"
#include "tests/gpu/cuda/application.h"
#include "tests/harness/weights.h"

enum {
#ifdef SIMULATOR_PATH
    PAGES = 36,
    USUAL_BYTES = 6000,
    LONGEST_BYTES = 140000,
    ROUNDS = 8,
#else
    PAGES = 600,
    USUAL_BYTES = 70000,
    LONGEST_BYTES = MAX_PAGE_BYTES,
    ROUNDS = 20,
#endif
    BATCH_BYTES = PAGES * USUAL_BYTES + 2 * LONGEST_BYTES,
    GUARD = 0xa5
};

static subject devices[2];

/* Pages side by side, each with a base that it differs from a little or a lot. */
typedef struct coding_sample {
    uint8_t pages[BATCH_BYTES], bases[BATCH_BYTES];
    uint32_t offsets[PAGES + 1], lengths[PAGES];
    /* What a device made of them. */
    uint8_t coded[BATCH_BYTES];
    encoded_page results[PAGES];
    page_id ids[PAGES];
} coding_sample;

static page_encoding floats_of(uint32_t page)
{
    return ENCODING_BFLOAT16 + page % 3;
}

static coding_sample *make_sample(uint64_t seed)
{
    coding_sample *self = calloc(1, sizeof *self);
    require(self);
    for (uint32_t i = 0; i < PAGES; i++) {
        uint32_t length =
            i < 2 ? LONGEST_BYTES : 4 + 4 * (uint32_t)seeded_below(&seed, USUAL_BYTES / 4 - 4);
        uint8_t *page = self->pages + self->offsets[i], *base = self->bases + self->offsets[i];
        self->lengths[i] = length -= i / 3 % 3 == 0 ? i % 4 : 0;
        self->offsets[i + 1] = self->offsets[i] + padded_length(length);
        weights_fill(page, length, floats_of(i), seed);
        if (i % 7 == 6)
            seeded_fill(page, length, seed);
        weights_change(memcpy(base, page, length), length, 1, i % 2 ? length : length / 100 + 1,
                       seed);
    }
    return self;
}

static lane *create_lane(const subject *tested)
{
    lane *created;
    assert_ok(tested->device->functions->lane_create(
        tested->device, &(lane_shape){PAGES, 3 * PAGES, 1, 3 * BATCH_BYTES}, &created));
    return created;
}

static void run(lane *self, lane_task task)
{
    assert_ok(self->device->functions->lane_start(self, task));
    assert_ok(self->device->functions->lane_wait(self));
}

/* The pages lie at an odd address, and replace their bases. */
static void encode(const subject *tested, coding_sample *sample)
{
    const size_t size = sample->offsets[PAGES];
    uint64_t source = tested->allocate(size + 3), bases = tested->allocate(size);
    tested->write(source + 3, sample->pages, size);
    tested->write(bases, sample->bases, size);
    lane *own = create_lane(tested);
    lane_batch *work = &own->batch;
    for (uint32_t i = 0; i < PAGES; i++) {
        const uint32_t offset = sample->offsets[i], length = sample->lengths[i];
        work->fragments[i] =
            (fragment){.address = source + 3 + offset, .length = length, .page = i};
        work->pages[i] = (batch_page){.offset = offset, .length = length};
        work->codings[i] = (page_coding){.base = bases + offset,
                                         .delta_encoding = (uint8_t)(ENCODING_DELTA8 + i / 3 % 3),
                                         .float_encoding = (uint8_t)floats_of(i),
                                         .replaces_base = true,
                                         .most_delta_bytes = length / 4};
    }
    work->page_count = work->fragment_count = PAGES;
    work->slot_bytes = (uint32_t)size;
    work->staging = tested->allocate(size);
    run(own, LANE_ENCODE);
    tested->read(bases, sample->coded, size);
    for (uint32_t i = 0; i < PAGES; i++) {
        uint8_t *place = sample->coded + sample->offsets[i];
        assert_memory_equal(place, sample->pages + sample->offsets[i], sample->lengths[i]);
        sample->ids[i] = work->pages[i].id;
        sample->results[i] = work->encoded[i];
        if (work->encoded[i].length > 0)
            tested->read(work->staging + work->encoded[i].offset, place, work->encoded[i].length);
        sample->results[i].offset = 0;
    }
    tested->release(work->staging);
    tested->release(bases);
    tested->release(source);
    tested->device->functions->lane_destroy(own);
}

static void both_devices_encode_to_the_same_bytes(void **state)
{
    (void)state;
    uint32_t seen = 0;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        coding_sample *samples[] = {make_sample(round), make_sample(round)};
        encode(&devices[0], samples[0]);
        encode(&devices[1], samples[1]);
        require(memcmp(samples[0], samples[1], sizeof **samples) == 0);
        for (uint32_t i = 0; i < PAGES; i++)
            seen |= 1U << samples[0]->results[i].encoding;
        free(samples[0]);
        free(samples[1]);
    }
    assert_int_equal(seen, (1 << ENCODING_COUNT) - 1);
}

static uint32_t add_stored(lane_batch *work, page_cipher *cipher, const uint8_t *bytes,
                           uint32_t length, uint32_t encoding)
{
    batch_page *page = &work->pages[work->page_count];
    *page = (batch_page){.offset = work->slot_bytes, .length = length, .encoding = encoding};
    nonce_advance(page->nonce, work->page_count);
    assert_ok(page_cipher_seal(cipher, work->keys, page,
                               memcpy(work->slot + page->offset, bytes, length)));
    work->slot_bytes += padded_length(length);
    return work->page_count++;
}

/* Every other delta has its base stored. The rest apply to their destinations. */
static void describe_chains(lane_batch *work, const coding_sample *sample, uint64_t destination,
                            uint8_t *image)
{
    page_cipher cipher;
    assert_ok(page_cipher_init(&cipher));
    for (uint32_t i = 0; i < PAGES; i++) {
        const uint32_t offset = sample->offsets[i], length = sample->lengths[i];
        const encoded_page *result = &sample->results[i];
        page_coding *coding = &work->codings[i];
        *coding = (page_coding){.first_link = work->link_count};
        if (encoding_is_delta(result->encoding) && i % 4 == 0) {
            memcpy(image + offset, sample->bases + offset, length);
            coding->base = destination + offset;
        } else if (encoding_is_delta(result->encoding)) {
            work->links[work->link_count++] =
                add_stored(work, &cipher, sample->bases + offset, length, ENCODING_PLAIN);
        }
        work->links[work->link_count++] =
            add_stored(work, &cipher, sample->coded + offset,
                       result->length ? result->length : length, result->encoding);
        coding->link_count = work->link_count - coding->first_link;
    }
    page_cipher_release(&cipher);
    work->stored_count = work->page_count;
    for (uint32_t i = 0; i < PAGES; i++) {
        const uint32_t offset = sample->offsets[i], length = sample->lengths[i];
        work->fragments[work->fragment_count++] =
            (fragment){.address = destination + offset, .length = length, .page = work->page_count};
        work->pages[work->page_count++] = (batch_page){
            .id = sample->ids[i], .offset = work->slot_bytes + offset, .length = length};
    }
}

/* Checks that exactly the good pages were written. With `forges`, every fifth stored page changes
 * in the slot. */
static void decode(const subject *tested, const coding_sample *sample, bool forges,
                   uint32_t statuses[PAGES])
{
    const size_t size = sample->offsets[PAGES];
    uint8_t *image = memset(seeded_bytes(size, 0), GUARD, size), *found = seeded_bytes(size, 0);
    uint64_t memory = tested->allocate(size + 5);
    lane *own = create_lane(tested);
    lane_batch *work = &own->batch;
    assert_ok(
        tested->device->functions->slot_allocate(tested->device, 2UL * BATCH_BYTES, &work->slot));
    work->keys[0] = suite_id_key();
    work->key_count = 1;
    describe_chains(work, sample, memory + 5, image);
    for (uint32_t i = 0; forges && i < work->stored_count; i += 5)
        work->slot[work->pages[i].offset] ^= 1;
    tested->write(memory + 5, image, size);
    run(own, LANE_DECODE);
    for (uint32_t i = 0; i < work->stored_count; i++)
        assert_int_equal(work->pages[i].status, forges && i % 5 == 0 ? PAGE_BAD_TAG : PAGE_GOOD);
    for (uint32_t i = 0; i < PAGES; i++)
        if ((statuses[i] = work->pages[work->stored_count + i].status) == PAGE_GOOD)
            memcpy(image + sample->offsets[i], sample->pages + sample->offsets[i],
                   sample->lengths[i]);
    tested->read(memory + 5, found, size);
    require(memcmp(found, image, size) == 0);
    tested->device->functions->slot_free(tested->device, work->slot, 2UL * BATCH_BYTES);
    tested->device->functions->lane_destroy(own);
    tested->release(memory);
    free(image);
    free(found);
}

/* Returns a bit for each status that a page had. */
static uint32_t decode_on_both(const coding_sample *sample, bool forges)
{
    uint32_t statuses[2][PAGES], seen = 0;
    decode(&devices[0], sample, forges, statuses[0]);
    decode(&devices[1], sample, forges, statuses[1]);
    assert_memory_equal(statuses[0], statuses[1], sizeof statuses[0]);
    for (uint32_t i = 0; i < PAGES; i++)
        seen |= 1U << statuses[0][i];
    return seen;
}

static void both_devices_decode_chains_and_write_no_page_that_is_forged(void **state)
{
    (void)state;
    coding_sample *sample = make_sample(7);
    encode(&devices[0], sample);
    assert_int_equal(decode_on_both(sample, false), 1 << PAGE_GOOD);
    assert_int_equal(decode_on_both(sample, true), 1 << PAGE_GOOD | 1 << PAGE_BAD_TAG);
    free(sample);
}

static void both_devices_refuse_the_same_malformed_pages_and_wrong_bases(void **state)
{
    (void)state;
    uint32_t seen = 0;
    for (uint64_t round = 0, seed = 9; round < ROUNDS; round++) {
        coding_sample *sample = make_sample(round);
        encode(&devices[0], sample);
        for (uint32_t i = 0; i < PAGES; i++) {
            encoded_page *result = &sample->results[i];
            uint8_t *coded = sample->coded + sample->offsets[i];
            uint64_t harm = result->length > 0 ? seeded_below(&seed, 5) : 0;
            if (harm == 0)
                sample->bases[sample->offsets[i] + seeded_below(&seed, sample->lengths[i])] ^= 4;
            else if (harm == 1)
                result->length = 1 + (uint32_t)seeded_below(&seed, sample->lengths[i]);
            else if (harm == 2)
                result->encoding = 1 + (uint32_t)seeded_below(&seed, ENCODING_COUNT - 1);
            else if (harm == 3)
                memset(coded + result->length / 4, 0xff, result->length / 2);
            else
                coded[seeded_below(&seed, result->length)] ^= 0x80;
        }
        seen |= decode_on_both(sample, false);
        free(sample);
    }
    assert_int_equal(seen, 1 << PAGE_GOOD | 1 << PAGE_BAD_TAG | 1 << PAGE_BAD_ID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_devices_encode_to_the_same_bytes),
        cmocka_unit_test(both_devices_decode_chains_and_write_no_page_that_is_forged),
        cmocka_unit_test(both_devices_refuse_the_same_malformed_pages_and_wrong_bases),
    };
#ifdef SIMULATOR_PATH
    require(dlopen(SIMULATOR_PATH, RTLD_NOW));
#else
    require_gpu();
#endif
    use_gpu();
    secret_key key = suite_id_key();
    devices[0] = *host_subject();
    devices[1] = gpu_memory;
    assert_ok(device_open(0, &key, NULL, &devices[1].device));
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    devices[1].device->functions->close(devices[1].device);
    return failed;
}
