/* Serves one prompt through a KV cache with a tier, and prints the cache's metrics. Run it twice on
 * one store, and the second run loads the blocks that the first had to compute. For a GPU, give the
 * fragments its addresses, and the batch a stream.
 *
 *     cc kv.c $(pkg-config --cflags --libs flashstore) -o kv && ./kv /tmp/my-store */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <flashstore/flashstore.h>

enum {
    LAYERS = 4,
    BLOCKS = 32,
    FRAGMENT_BYTES = 4096,
    PROMPT_BLOCKS = 10
};

/* The engine's paged memory: for each layer, its keys and its values. */
static uint8_t memory[2 * LAYERS][BLOCKS][FRAGMENT_BYTES];

static void check(flashstore_status status)
{
    if (status != FLASHSTORE_OK) {
        fprintf(stderr, "%s\n", flashstore_error_message());
        exit(EXIT_FAILURE);
    }
}

static flashstore_kv *open_cache(flashstore *store)
{
    flashstore_kv_fragment fragments[2 * LAYERS];
    for (uint32_t i = 0; i < 2 * LAYERS; i++)
        fragments[i] =
            (flashstore_kv_fragment){.base = memory[i], .bytes = FRAGMENT_BYTES, .band = i / 4};
    flashstore_kv_group group = {
        .fragments = fragments, .fragment_count = 2 * LAYERS, .block_count = BLOCKS};
    flashstore_kv_options options = {.groups = &group,
                                     .group_count = 1,
                                     .pool_bytes = 16 << 20,
                                     .store = store,
                                     .tier_bytes = 1 << 30};
    flashstore_kv *cache;
    check(flashstore_kv_open(&options, &cache));
    return cache;
}

/* Returns how many of the prompt's blocks need no computing. */
static size_t load_prefix(flashstore_kv *cache, flashstore_kv_batch prompt)
{
    flashstore_kv_pins *pins;
    flashstore_kv_request *request;
    flashstore_kv_outcome outcomes[PROMPT_BLOCKS];
    size_t hits, loaded = 0;
    check(flashstore_kv_lookup(cache, &prompt, FLASHSTORE_KV_PREFIX, &hits, &pins));
    prompt.page_count = hits;
    check(flashstore_kv_get(cache, &prompt, &request));
    if (flashstore_kv_request_wait(request, -1) != FLASHSTORE_OK)
        fprintf(stderr, "%s\n", flashstore_error_message());
    flashstore_kv_request_poll(request, outcomes);
    while (loaded < hits && outcomes[loaded] == FLASHSTORE_KV_DONE)
        loaded++;
    flashstore_kv_request_close(request);
    flashstore_kv_release(pins);
    return loaded;
}

/* Stands in for the model. */
static void compute(uint32_t block)
{
    for (uint32_t i = 0; i < 2 * LAYERS; i++)
        memset(memory[i][block], (int)(16 * block + i), FRAGMENT_BYTES);
}

static void print_metrics(flashstore_kv *cache)
{
    static char text[1 << 16];
    flashstore_kv_stats stats = {0};
    flashstore_kv_label label = {"model", "example \"v1\""};
    check(flashstore_kv_stat(cache, &stats));
    check(flashstore_kv_stats_text(&stats, &label, 1, text, sizeof text, &(size_t){0}));
    fputs(text, stdout);
}

int main(int argc, char **argv)
{
    flashstore *store;
    check(flashstore_open(argc > 1 ? argv[1] : "memory://", NULL, &store));
    flashstore_kv *cache = open_cache(store);

    /* An engine's hashes cover each block's tokens and all before them. */
    flashstore_kv_page pages[PROMPT_BLOCKS];
    for (uint32_t i = 0; i < PROMPT_BLOCKS; i++)
        pages[i] =
            (flashstore_kv_page){.hash = {(uint8_t)(i + 1)}, .parent = {(uint8_t)i}, .block = i};
    flashstore_kv_namespace space = {.model = "example", .weights = "v1", .dtype = "uint8"};
    flashstore_kv_batch prompt = {.space = &space, .pages = pages, .page_count = PROMPT_BLOCKS};

    size_t loaded = load_prefix(cache, prompt);
    for (size_t i = loaded; i < PROMPT_BLOCKS; i++)
        compute(pages[i].block);
    fprintf(stderr, "loaded %zu blocks, and computed %zu\n", loaded, PROMPT_BLOCKS - loaded);
    check(flashstore_kv_put(cache, &prompt, NULL));

    check(flashstore_kv_flush(cache, 10000));
    print_metrics(cache);
    flashstore_kv_close(cache);
    flashstore_close(store);
    return EXIT_SUCCESS;
}
