#include "gpu/cuda/control.h"

#include "support/array.h"
#include "support/secret.h"

enum {
    ARRAY_ALIGNMENT = 128,
    /* Enough warps to fill any GPU, however few fragments a lane takes. */
    MIN_WARP_CAPACITY = 4096
};

_Static_assert(MAX_PAGE_BYTES <= WARP_THREADS * WARP_THREADS * BLAKE3_SPAN_BYTES,
               "one warp joins the subtrees of all a page's warps");
_Static_assert((int)FINGERPRINT_SPAN_BYTES == BLAKE3_SPAN_BYTES, "a thread has one span for both");
_Static_assert(MAX_PAGE_BYTES <= FINGERPRINT_MAX_SPANS * FINGERPRINT_SPAN_BYTES,
               "the fingerprints' key covers all a page's spans");
_Static_assert(MAX_RUN_PAGE_BYTES <= WARP_THREADS * BLAKE3_SPAN_BYTES,
               "a page of a run takes one warp");
_Static_assert(sizeof(fingerprint_entry) == FINGERPRINT_ENTRY_BYTES, "callers allocate the tables");
_Static_assert((int)MAX_PAGE_BYTES <= GCM_MAX_BYTES, "a key has powers for all a page's segments");
_Static_assert((int)PAGE_ALIGNMENT == QUAD_BYTES, "the cipher works on whole, aligned blocks");

_Static_assert(sizeof(block_input) == sizeof(hash_input), "they take the same array");
_Static_assert(sizeof(block_fragment) == sizeof(fragment), "they take the same array");
_Static_assert(sizeof(encoded_page) == TAG_BYTES, "they take the same array");

/* How many of these a batch has. */
typedef struct coding_counts {
    size_t codings;
    size_t links;
} coding_counts;

static size_t reserve(size_t *end, size_t count, size_t item_bytes)
{
    size_t start = *end;
    *end += round_up(count * item_bytes, ARRAY_ALIGNMENT);
    return start;
}

/* A scan has room for the fingerprints' key even without a table. Otherwise the padding of its
 * results could bring back some of the key that an earlier scan left on the GPU. */
static control_layout lay_out(const lane_shape *used, size_t inputs, size_t ids, bool scans,
                              coding_counts coded)
{
    control_layout layout = {0};
    size_t *end = &layout.end;
    layout.prepared_keys = reserve(end, used->keys, sizeof(gcm_key));
    layout.id_key = reserve(end, 1, sizeof(secret_key));
    layout.print_key = reserve(end, scans, sizeof(fingerprint_key));
    layout.keys = reserve(end, used->keys, sizeof(secret_key));
    layout.inputs = reserve(end, inputs, sizeof(hash_input));
    layout.tickets_taken = reserve(end, 1, sizeof(uint32_t));
    layout.first_spans = reserve(end, inputs, sizeof(uint32_t));
    layout.runs = reserve(end, scans ? inputs : 0, sizeof(page_run));
    layout.fragments = reserve(end, used->fragments, sizeof(fragment));
    layout.first_tiles = reserve(end, used->fragments, sizeof(uint32_t));
    layout.pages = reserve(end, used->pages, sizeof(batch_page));
    layout.first_segments = reserve(end, used->pages, sizeof(uint32_t));
    layout.codings = reserve(end, coded.codings, sizeof(page_coding));
    layout.links = reserve(end, coded.links, sizeof(uint32_t));
    layout.tags = reserve(end, used->pages, TAG_BYTES);
    layout.ids = reserve(end, ids, sizeof(page_id));
    layout.checksums = reserve(end, used->slot_bytes / CHECKSUM_BLOCK_BYTES, sizeof(checksum));
    layout.statuses = reserve(end, used->pages, sizeof(uint32_t));
    return layout;
}

control_layout control_largest_layout(const lane_shape *shape)
{
    size_t items = max_u64(shape->fragments, shape->pages);
    return lay_out(shape, items, items, true,
                   (coding_counts){lane_coded_pages(shape), shape->pages});
}

uint32_t control_warp_capacity(const lane_shape *shape)
{
    return (uint32_t)max_u64(max_u64(shape->fragments, shape->pages) / 4, MIN_WARP_CAPACITY);
}

void *control_on_host(const control *self, size_t offset)
{
    return self->host + (offset - self->layout.id_key);
}

void *control_mapped(const control *self, size_t offset)
{
    return self->host_mapped ? self->host_mapped + (offset - self->layout.id_key) : NULL;
}

static void *on_gpu(const control *self, size_t offset)
{
    return self->gpu + offset;
}

/* The units that an input takes: see hash_arguments. */
static uint32_t padded_spans(const hash_input *input)
{
    uint32_t spans = blake3_span_count(input->length);
    return spans > WARP_THREADS ? (uint32_t)round_up(spans, WARP_THREADS) : spans;
}

/* Units are numbered from 0 again wherever a new launch has to begin. A run starts at a multiple of
 * its pages' spans, so that none of them lies across two warps. */
static void pack_inputs(control *self, const lane_batch *work, lane_task task)
{
    hash_input *inputs = control_on_host(self, self->layout.inputs);
    uint32_t *first_spans = control_on_host(self, self->layout.first_spans);
    const uint32_t count = self->input_count;
    const uint32_t room = self->warp_capacity * WARP_THREADS;
    const fragment *fragments = work->fragments;
    const batch_page *pages = work->pages + (task == LANE_DECODE ? work->stored_count : 0);
    uint32_t next = 0;
    bool has_long_inputs = false;
    for (uint32_t i = 0; i < count; i++) {
        if (task == LANE_SCAN)
            inputs[i] = (hash_input){.bytes = (uint8_t *)(uintptr_t)fragments[i].address,
                                     .length = fragments[i].length};
        else
            inputs[i] =
                (hash_input){.bytes = self->buffer + pages[i].offset, .length = pages[i].length};
        uint32_t spans = padded_spans(&inputs[i]);
        if (next % WARP_THREADS + spans > WARP_THREADS)
            next = (uint32_t)round_up(next, WARP_THREADS);
        uint32_t repeats = task == LANE_SCAN ? work->repeats[i] : 0;
        if (repeats > 0)
            next = (uint32_t)round_up(next, spans);
        if (spans > WARP_THREADS && next + spans > room)
            next = 0;
        first_spans[i] = next;
        next += spans * (repeats + 1);
        has_long_inputs |= spans > WARP_THREADS;
    }
    self->has_long_inputs = has_long_inputs;
}

static void pack_runs(const control *self, const lane_batch *work)
{
    page_run *runs = control_on_host(self, self->layout.runs);
    for (uint32_t i = 0, id = 0; i < work->fragment_count; i++) {
        runs[i] = (page_run){work->repeats[i] + 1, id, work->fragments[i].page};
        id += work->repeats[i] + 1;
    }
}

hash_arguments control_hash_launch(const control *self, uint32_t first)
{
    const control_layout *layout = &self->layout;
    const hash_input *inputs = control_on_host(self, layout->inputs);
    const uint32_t *first_spans = control_on_host(self, layout->first_spans);
    uint32_t last = first;
    while (last + 1 < self->input_count && first_spans[last + 1])
        last++;
    const page_run *runs = control_on_host(self, layout->runs);
    uint32_t last_pages = self->has_runs ? runs[last].page_count : 1;
    uint64_t units =
        round_up(first_spans[last] + last_pages * padded_spans(&inputs[last]), WARP_THREADS);
    return (hash_arguments){
        .spans = {(uint32_t *)on_gpu(self, layout->first_spans) + first, last + 1 - first,
                  (uint32_t)units},
        .inputs = (hash_input *)on_gpu(self, layout->inputs) + first,
        .key = on_gpu(self, layout->id_key),
        .results = self->warp_results,
        .ids = (blake3_value *)on_gpu(self, layout->ids) + (self->has_runs ? 0 : first),
        .table = self->table,
        .print_key = self->table ? on_gpu(self, layout->print_key) : NULL,
        .runs = self->has_runs ? (page_run *)on_gpu(self, layout->runs) + first : NULL,
    };
}

static void pack_fragments(control *self, const lane_batch *work)
{
    const control_layout *layout = &self->layout;
    memcpy(control_on_host(self, layout->fragments), work->fragments,
           work->fragment_count * sizeof(fragment));
    uint32_t *first_tiles = control_on_host(self, layout->first_tiles);
    uint32_t tiles = 0;
    for (uint32_t i = 0; i < work->fragment_count; i++) {
        first_tiles[i] = tiles;
        tiles += (uint32_t)divide_up(work->fragments[i].length, TILE_BYTES);
    }
    self->move = (move_arguments){
        .tiles = {on_gpu(self, layout->first_tiles), work->fragment_count, tiles},
        .fragments = on_gpu(self, layout->fragments),
        .pages = on_gpu(self, layout->pages),
        .buffer = self->buffer,
        .tags = on_gpu(self, layout->tags),
        .ids = on_gpu(self, layout->ids),
        .statuses = on_gpu(self, layout->statuses),
        .page_count = work->page_count,
    };
}

static void pack_keys(const control *self, const lane_batch *work)
{
    memcpy(control_on_host(self, self->layout.keys), work->keys,
           work->key_count * sizeof(secret_key));
}

static void pack_pages(control *self, const lane_batch *work, bool sealing)
{
    const control_layout *layout = &self->layout;
    memcpy(control_on_host(self, layout->pages), work->pages,
           work->page_count * sizeof(batch_page));
    memset(control_on_host(self, layout->tags), 0, layout->ids - layout->tags);
    uint32_t *first_segments = control_on_host(self, layout->first_segments);
    uint32_t segments = 0;
    for (uint32_t i = 0; i < work->page_count; i++) {
        first_segments[i] = segments;
        segments += (uint32_t)divide_up(work->pages[i].length, GCM_SEGMENT_BYTES);
    }
    self->prepare = (prepare_arguments){
        .keys = on_gpu(self, layout->keys),
        .prepared = on_gpu(self, layout->prepared_keys),
        .key_count = work->key_count,
    };
    self->cipher = (cipher_arguments){
        .segments = {on_gpu(self, layout->first_segments), work->page_count, segments},
        .pages = on_gpu(self, layout->pages),
        .keys = self->prepare.prepared,
        .buffer = self->buffer,
        .tags = on_gpu(self, layout->tags),
        .sealing = sealing,
    };
}

/* With no pages, a fragment's `page` is its place in the staging memory: see move_arguments. */
static void pack_stage(control *self, const lane_batch *work)
{
    self->input_count = 0;
    self->layout =
        lay_out(&(lane_shape){.fragments = work->fragment_count}, 0, 0, false, (coding_counts){0});
    pack_fragments(self, work);
    self->move.pages = NULL;
    self->move.buffer = (uint8_t *)(uintptr_t)work->staging;
    fragment *pieces = control_on_host(self, self->layout.fragments);
    for (uint32_t i = 0, place = 0; i < work->fragment_count; i++) {
        pieces[i].page = place;
        pieces[i].page_offset = 0;
        place += (uint32_t)divide_up(pieces[i].length, PAGE_ALIGNMENT);
    }
}

/* A decode deciphers only its stored pages, and hashes and scatters only the others. */
static void pack_codings(control *self, const lane_batch *work, coding_counts coded)
{
    const control_layout *layout = &self->layout;
    const uint32_t stored = work->page_count - (uint32_t)coded.codings;
    memcpy(control_on_host(self, layout->codings), work->codings,
           coded.codings * sizeof(page_coding));
    memcpy(control_on_host(self, layout->links), work->links, coded.links * sizeof(uint32_t));
    *(uint32_t *)control_on_host(self, layout->tickets_taken) = 0;
    self->coding = (coding_arguments){
        .pages = on_gpu(self, layout->pages),
        .codings = on_gpu(self, layout->codings),
        .buffer = self->buffer,
        .coded_count = (uint32_t)coded.codings,
        .output = (uint8_t *)(uintptr_t)work->staging,
        .output_bytes = on_gpu(self, layout->tickets_taken),
        .encoded = on_gpu(self, layout->tags),
        .stored_count = stored,
        .links = on_gpu(self, layout->links),
        .tags = on_gpu(self, layout->tags),
        .statuses = on_gpu(self, layout->statuses),
    };
    const uint32_t *first_segments = control_on_host(self, layout->first_segments);
    self->cipher.segments.item_count = stored;
    if (coded.codings > 0)
        self->cipher.segments.unit_count = first_segments[stored];
    self->move.pages += stored;
    self->move.tags += stored;
    self->move.statuses += stored;
    self->move.page_count -= stored;
    fragment *pieces = control_on_host(self, layout->fragments);
    for (uint32_t i = 0; i < work->fragment_count; i++)
        pieces[i].page -= stored;
}

void control_pack(control *self, const lane_batch *work, lane_task task, const secret_key *id_key)
{
    if (task == LANE_STAGE) {
        pack_stage(self, work);
        return;
    }
    lane_shape used = {0};
    if (task != LANE_SCAN)
        used =
            (lane_shape){work->fragment_count, work->page_count, work->key_count, work->slot_bytes};
    self->input_count = task == LANE_SCAN ? work->fragment_count : work->page_count;
    coding_counts coded = {0};
    if (task == LANE_DECODE)
        self->input_count -= work->stored_count;
    if (task == LANE_ENCODE || task == LANE_DECODE)
        coded = (coding_counts){self->input_count, task == LANE_DECODE ? work->link_count : 0};
    self->has_runs = task == LANE_SCAN;
    self->id_count = self->input_count;
    for (uint32_t i = 0; self->has_runs && i < work->fragment_count; i++)
        self->id_count += work->repeats[i];
    self->layout = lay_out(&used, self->input_count, self->id_count, self->has_runs, coded);
    self->table = task == LANE_SCAN ? (fingerprint_entry *)(uintptr_t)work->fingerprints : NULL;
    /* Opening reports statuses alone: the right tag for a forged page must never leave the GPU. */
    self->results = task_opens_slot(task) ? self->layout.statuses : self->layout.tags;

    memcpy(control_on_host(self, self->layout.id_key), id_key, sizeof *id_key);
    pack_inputs(self, work, task);
    if (self->table)
        memcpy(control_on_host(self, self->layout.print_key), self->print_key,
               sizeof *self->print_key);
    if (self->has_runs)
        pack_runs(self, work);
    if (task != LANE_SCAN) {
        pack_fragments(self, work);
        pack_keys(self, work);
        pack_pages(self, work, task == LANE_SEAL);
    }
    if (task == LANE_ENCODE || task == LANE_DECODE)
        pack_codings(self, work, coded);
}

void control_pack_blocks(control *self, const lane_batch *work, bool sealing, bool new_keys)
{
    self->layout =
        lay_out(&(lane_shape){work->fragment_count, work->page_count, work->key_count, 0},
                work->page_count, work->page_count, false, (coding_counts){0});
    const control_layout *layout = &self->layout;
    if (new_keys)
        pack_keys(self, work);
    pack_pages(self, work, sealing);
    memcpy(control_on_host(self, layout->fragments), work->layout,
           work->fragment_count * sizeof *work->layout);
    block_input *inputs = control_on_host(self, layout->inputs);
    for (uint32_t i = 0; i < work->page_count; i++) {
        const block_place *place = &work->places[i];
        inputs[i] = (block_input){place->block, place->first_fragment, place->fragment_count, 0};
    }
    *(uint32_t *)control_on_host(self, layout->tickets_taken) = 0;
    self->blocks = (block_arguments){
        .cipher = self->cipher,
        .layout = on_gpu(self, layout->fragments),
        .inputs = on_gpu(self, layout->inputs),
        .tickets_taken = on_gpu(self, layout->tickets_taken),
        .statuses = self->host_mapped ? control_mapped(self, layout->statuses)
                                      : on_gpu(self, layout->statuses),
    };
}

static void unpack_tags(const control *self, lane_batch *work)
{
    const quad *tags = control_on_host(self, self->layout.tags);
    for (uint32_t i = 0; i < work->page_count; i++)
        memcpy(work->pages[i].tag, &tags[i], TAG_BYTES);
}

uint32_t control_sealed_parts(const control *self, const lane_batch *work,
                              sealed_part parts[MAX_BATCH_PARTS])
{
    uint32_t count = work->uses_windows ? work->part_count : 1;
    quad *sums = on_gpu(self, self->layout.checksums);
    for (uint32_t i = 0, start = 0; i < count; i++) {
        uint32_t end = work->uses_windows ? work->part_ends[i] : work->slot_bytes;
        uint32_t rest = (end - start) % CHECKSUM_BLOCK_BYTES;
        parts[i] = (sealed_part){.whole = {(const quad *)(self->buffer + start), sums,
                                           (end - start) / CHECKSUM_BLOCK_BYTES},
                                 .rest_on_gpu = self->buffer + end - rest,
                                 .rest_on_host =
                                     work->uses_windows
                                         ? self->short_blocks + (size_t)i * CHECKSUM_BLOCK_BYTES
                                         : work->slot + end - rest,
                                 .rest_bytes = rest};
        sums += parts[i].whole.block_count;
        start = end;
    }
    return count;
}

static void unpack_ids(const control *self, lane_batch *work)
{
    const page_id *ids = control_on_host(self, self->layout.ids);
    for (uint32_t i = 0; i < work->page_count; i++)
        work->pages[i].id = ids[i];
}

static void unpack_seal(const control *self, lane_batch *work)
{
    unpack_ids(self, work);
    unpack_tags(self, work);
    sealed_part parts[MAX_BATCH_PARTS];
    const checksum *downloaded = control_on_host(self, self->layout.checksums);
    checksum *next = work->checksums;
    for (const sealed_part *part = parts, *end = parts + control_sealed_parts(self, work, parts);
         part < end; part++) {
        memcpy(next, downloaded, part->whole.block_count * sizeof *next);
        next += part->whole.block_count;
        downloaded += part->whole.block_count;
        if (part->rest_bytes)
            *next++ = checksum_of(part->rest_on_host, part->rest_bytes);
    }
}

void control_unpack(const control *self, lane_batch *work, lane_task task)
{
    if (task == LANE_SCAN) {
        memcpy(work->ids, control_on_host(self, self->layout.ids),
               self->id_count * sizeof(page_id));
    } else if (task == LANE_SEAL) {
        unpack_seal(self, work);
    } else if (task == LANE_ENCODE) {
        unpack_ids(self, work);
        memcpy(work->encoded, control_on_host(self, self->layout.tags),
               work->page_count * sizeof(encoded_page));
    } else if (task == LANE_SEAL_BLOCKS) {
        unpack_tags(self, work);
    } else if (task_opens_slot(task) || task == LANE_OPEN_BLOCKS) {
        const uint32_t *statuses = control_on_host(self, self->layout.statuses);
        for (uint32_t i = 0; i < work->page_count; i++)
            work->pages[i].status = statuses[i];
    }
}

void control_wipe_keys(const control *self)
{
    secret_wipe(self->host, self->layout.inputs - self->layout.id_key);
}
