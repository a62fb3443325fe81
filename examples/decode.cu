/* A toy decode loop, with weights and a paged KV cache, that checkpoints as it runs. Kill it and
 * start it again: it resumes from the latest checkpoint, and prints the same tokens from there on.
 *
 *     nvcc decode.cu $(pkg-config --cflags --libs flashstore) -o decode && ./decode /tmp/my-store
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <flashstore/flashstore.h>

constexpr uint32_t VOCABULARY = 4096, WIDTH = 128, SEQUENCES = 8, STEPS = 512;
constexpr uint32_t BLOCK_TOKENS = 16, BLOCKS_A_SEQUENCE = STEPS / BLOCK_TOKENS;
constexpr uint32_t STEPS_A_CHECKPOINT = 64;

struct model_weights {
    uint32_t embedding[VOCABULARY][WIDTH], key[WIDTH][WIDTH], value[WIDTH][WIDTH];
};

struct kv_slot {
    uint32_t key[WIDTH], value[WIDTH];
};

struct kv_cache {
    kv_slot blocks[SEQUENCES * BLOCKS_A_SEQUENCE][BLOCK_TOKENS];
};

/* All that the engine keeps on the host. It is saved as a blob. */
struct schedule {
    uint32_t position, used_blocks;
    uint32_t tokens[SEQUENCES];
    uint32_t block_table[SEQUENCES][BLOCKS_A_SEQUENCE];
};

struct engine {
    model_weights *weights;
    kv_cache *cache;
    uint32_t *logits; /* one sum for each sequence */
    schedule plan;
    cudaStream_t stream;
    flashstore_lineage *lineage;
    flashstore_checkpoint *checkpoint; /* or NULL */
    bool is_cut;
};

static void check(flashstore_status status)
{
    if (status != FLASHSTORE_OK) {
        fprintf(stderr, "%s\n", flashstore_error_message());
        exit(EXIT_FAILURE);
    }
}

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}

static __device__ uint32_t mix(uint32_t word)
{
    word = (word ^ word >> 16) * 0x9e3779b1;
    return word ^ word >> 15;
}

static __host__ __device__ kv_slot *find_slot(kv_cache *cache, const schedule &plan,
                                              uint32_t sequence, uint32_t position)
{
    uint32_t block = plan.block_table[sequence][position / BLOCK_TOKENS];
    return &cache->blocks[block][position % BLOCK_TOKENS];
}

static __global__ void make_weights(uint32_t *words)
{
    uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    words[i] = mix(mix(i + 1));
}

/* A block for each sequence, and a thread for each channel. Integers stand in for attention, so
 * that the output is exact, and changes with any bit of any earlier key or value. */
static __global__ void attend(const model_weights *weights, kv_cache *cache, schedule plan,
                              uint32_t *logits)
{
    uint32_t sequence = blockIdx.x, channel = threadIdx.x, key = 0, value = 0;
    const uint32_t *input = weights->embedding[plan.tokens[sequence]];
    for (uint32_t i = 0; i < WIDTH; i++) {
        key += input[i] * weights->key[i][channel];
        value += input[i] * weights->value[i][channel];
    }
    kv_slot *newest = find_slot(cache, plan, sequence, plan.position);
    newest->key[channel] = key;
    newest->value[channel] = value;

    uint32_t output = input[channel];
    for (uint32_t position = 0; position <= plan.position; position++) {
        const kv_slot *slot = find_slot(cache, plan, sequence, position);
        output = mix(mix(output + slot->key[channel]) + slot->value[channel]);
    }
    atomicAdd(&logits[sequence], output);
}

static void decode_step(engine *self)
{
    schedule &plan = self->plan;
    flashstore_range written[SEQUENCES];
    for (uint32_t sequence = 0; sequence < SEQUENCES; sequence++) {
        if (plan.position % BLOCK_TOKENS == 0)
            plan.block_table[sequence][plan.position / BLOCK_TOKENS] = plan.used_blocks++;
        written[sequence] = {find_slot(self->cache, plan, sequence, plan.position),
                             sizeof(kv_slot)};
    }
    uint32_t logits[SEQUENCES];
    check(cudaMemsetAsync(self->logits, 0, sizeof logits, self->stream));
    attend<<<SEQUENCES, WIDTH, 0, self->stream>>>(self->weights, self->cache, plan, self->logits);
    check(cudaGetLastError());
    check(flashstore_mark(written, SEQUENCES, self->stream));
    check(
        cudaMemcpyAsync(logits, self->logits, sizeof logits, cudaMemcpyDeviceToHost, self->stream));
    check(cudaStreamSynchronize(self->stream));

    printf("%" PRIu32 ":", plan.position++);
    for (uint32_t sequence = 0; sequence < SEQUENCES; sequence++) {
        plan.tokens[sequence] = logits[sequence] % VOCABULARY;
        printf(" %" PRIu32, plan.tokens[sequence]);
    }
    putchar('\n');
}

/* The cut, or after it the commit. Neither has to wait long once the checkpoint is ready. */
static void advance_checkpoint(engine *self)
{
    if (self->is_cut) {
        uint64_t generation;
        check(flashstore_checkpoint_commit(self->checkpoint, &generation));
        printf("# committed generation %" PRIu64 "\n", generation);
        self->checkpoint = NULL;
    } else {
        check(flashstore_blob_set(self->lineage, "schedule", &self->plan, sizeof self->plan));
        check(flashstore_checkpoint_cut(self->checkpoint, self->stream));
    }
    self->is_cut = !self->is_cut;
}

static void serve(engine *self)
{
    while (self->plan.position < STEPS) {
        if (self->plan.position % STEPS_A_CHECKPOINT == 0)
            check(flashstore_checkpoint_begin(self->lineage, NULL, &self->checkpoint));
        decode_step(self);
        /* One that is still open when the next is due gets finished, ready or not. That bounds the
         * work that a crash can cost. */
        bool is_overdue = self->plan.position % STEPS_A_CHECKPOINT == 0;
        while (self->checkpoint && (is_overdue || flashstore_checkpoint_ready(self->checkpoint)))
            advance_checkpoint(self);
    }
}

static void *add_region(engine *self, const char *name, size_t size, flashstore_tracking tracking)
{
    flashstore_region region = {};
    region.name = name;
    region.size = size;
    region.tracking = tracking;
    check(cudaMalloc(&region.base, size));
    check(cudaMemsetAsync(region.base, 0, size, self->stream));
    check(flashstore_region_add(self->lineage, &region));
    return region.base;
}

static void resume_or_start(engine *self)
{
    check(cudaStreamSynchronize(self->stream));
    flashstore_status status = flashstore_restore(self->lineage, FLASHSTORE_LATEST, NULL);
    if (status == FLASHSTORE_NOT_FOUND) {
        constexpr uint32_t rows = sizeof(model_weights) / sizeof(uint32_t[WIDTH]);
        make_weights<<<rows, WIDTH, 0, self->stream>>>((uint32_t *)self->weights);
        for (uint32_t sequence = 0; sequence < SEQUENCES; sequence++)
            self->plan.tokens[sequence] = sequence;
        return;
    }
    check(status);
    const void *saved;
    size_t size;
    check(flashstore_blob_get(self->lineage, "schedule", &saved, &size));
    if (size != sizeof self->plan)
        check(flashstore_fail(FLASHSTORE_INVALID, "the checkpoint is another model's"));
    memcpy(&self->plan, saved, size);
    printf("# resumed at step %" PRIu32 "\n", self->plan.position);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    engine self = {};
    flashstore *store;
    check(cudaStreamCreateWithFlags(&self.stream, cudaStreamNonBlocking));
    check(cudaMalloc(&self.logits, SEQUENCES * sizeof *self.logits));
    check(flashstore_open(argc > 1 ? argv[1] : "memory://", NULL, &store));
    check(flashstore_lineage_open(store, "decode", &self.lineage));
    self.weights =
        (model_weights *)add_region(&self, "weights", sizeof(model_weights), FLASHSTORE_TRACK_SCAN);
    self.cache = (kv_cache *)add_region(&self, "kv", sizeof(kv_cache), FLASHSTORE_TRACK_MARKS);

    resume_or_start(&self);
    serve(&self);

    flashstore_lineage_close(self.lineage);
    flashstore_close(store);
    check(cudaFree(self.weights));
    check(cudaFree(self.cache));
    check(cudaFree(self.logits));
    check(cudaStreamDestroy(self.stream));
    return EXIT_SUCCESS;
}
