/* A chat with llama.cpp that survives being killed. It answers each line of its input greedily,
 * saves the conversation after each answer, and starts from the last that was saved.
 *
 *     llama-chat MODEL.gguf STORE LINEAGE [--lora ADAPTER.gguf] [--no-flash-attention] */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sequence.h"

enum {
    CONTEXT_TOKENS = 4096,
    MOST_ANSWER_TOKENS = 64
};

static void require(bool condition, const char *problem)
{
    if (!condition) {
        fprintf(stderr, "llama-chat: %s\n", problem);
        exit(EXIT_FAILURE);
    }
}

static void check(flashstore_status status)
{
    require(status == FLASHSTORE_OK, flashstore_error_message());
}

static void log_errors(enum ggml_log_level level, const char *text, void *context)
{
    (void)context;
    if (level == GGML_LOG_LEVEL_ERROR)
        fputs(text, stderr);
}

static int32_t tokens_held(const struct llama_context *context)
{
    return llama_memory_seq_pos_max(llama_get_memory(context), 0) + 1;
}

static void feed(struct llama_context *context, llama_token *tokens, int32_t count)
{
    require(llama_decode(context, llama_batch_get_one(tokens, count)) == 0, "the context is full");
}

static void ask(struct llama_context *context, const char *line)
{
    static char prompt[16 * CONTEXT_TOKENS];
    static llama_token tokens[CONTEXT_TOKENS];
    const struct llama_model *model = llama_get_model(context);
    int32_t length = llama_chat_apply_template(llama_model_chat_template(model, NULL),
                                               &(llama_chat_message){"user", line}, 1, true, prompt,
                                               sizeof prompt);
    require(length >= 0, "llama.cpp does not know this model's chat template");
    require((size_t)length <= sizeof prompt, "that line is too long");
    int32_t count = llama_tokenize(llama_model_get_vocab(model), prompt, length, tokens,
                                   CONTEXT_TOKENS, tokens_held(context) == 0, true);
    require(count > 0, "that line is too long");
    feed(context, tokens, count);
}

static void answer(struct llama_context *context, struct llama_sampler *sampler)
{
    const struct llama_vocab *vocabulary = llama_model_get_vocab(llama_get_model(context));
    for (int count = 0;; count++) {
        llama_token token = count < MOST_ANSWER_TOKENS ? llama_sampler_sample(sampler, context, -1)
                                                       : llama_vocab_eos(vocabulary);
        feed(context, &token, 1);
        if (count == MOST_ANSWER_TOKENS || llama_vocab_is_eog(vocabulary, token))
            break;
        char piece[256];
        int32_t length = llama_token_to_piece(vocabulary, token, piece, sizeof piece, 0, false);
        printf("%.*s", length > 0 ? length : 0, piece);
        fflush(stdout);
    }
    putchar('\n');
    fflush(stdout);
}

static void converse(struct llama_context *context, flashstore_lineage *lineage,
                     weights_hash weights)
{
    const flashstore_stats *stats = flashstore_lineage_stats(lineage);
    flashstore_status status = sequence_restore(lineage, FLASHSTORE_LATEST, context, weights);
    if (status != FLASHSTORE_NOT_FOUND) {
        check(status);
        fprintf(stderr, "[resumed turn %" PRIu64 ": %d tokens]\n", stats->generation,
                tokens_held(context));
    }

    struct llama_sampler *sampler = llama_sampler_init_greedy();
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
        line[strcspn(line, "\r\n")] = '\0';
        ask(context, line);
        answer(context, sampler);
        check(sequence_save(lineage, context, weights));
        fprintf(
            stderr, "[saved turn %" PRIu64 ": %d tokens, %" PRIu64 " bytes, %" PRIu64 " stored]\n",
            stats->generation, tokens_held(context), stats->logical_bytes, stats->storage_bytes);
    }
    free(line);
    llama_sampler_free(sampler);
}

static void adapt(struct llama_model *model, struct llama_context *context, const char *path,
                  weights_hash *weights)
{
    float scale = 1;
    struct llama_adapter_lora *adapter = llama_adapter_lora_init(model, path); /* the model's */
    require(adapter && llama_set_adapters_lora(context, &adapter, 1, &scale) == 0,
            "cannot load the adapter");
    check(weights_add_file(weights, path));
    weights_add_bytes(weights, &scale, sizeof scale);
}

int main(int argc, char **argv)
{
    const char *usage =
        "usage: llama-chat MODEL.gguf STORE LINEAGE [--lora ADAPTER.gguf] [--no-flash-attention]";
    const char *adapter_path = NULL;
    struct llama_context_params settings = llama_context_default_params();
    require(argc >= 4, usage);
    for (int i = 4; i < argc; i++) {
        if (strcmp(argv[i], "--no-flash-attention") == 0) {
            settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
        } else {
            require(strcmp(argv[i], "--lora") == 0 && i + 1 < argc && !adapter_path, usage);
            adapter_path = argv[++i];
        }
    }

    llama_log_set(log_errors, NULL);
    llama_backend_init();
    struct llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    require(model, "cannot load the model");
    weights_hash weights = {0};
    check(weights_add_model(&weights, model, argv[1]));
    settings.n_ctx = settings.n_batch = CONTEXT_TOKENS;
    flashstore_system_info system = {0};
    check(flashstore_describe_system(&system));
    settings.n_threads = settings.n_threads_batch = (int32_t)system.threads;
    struct llama_context *context = llama_init_from_model(model, settings);
    require(context, "cannot make a context");
    if (adapter_path)
        adapt(model, context, adapter_path, &weights);

    flashstore *store;
    flashstore_lineage *lineage;
    check(flashstore_open(argv[2], NULL, &store));
    check(flashstore_lineage_open(store, argv[3], &lineage));
    converse(context, lineage, weights);

    flashstore_lineage_close(lineage);
    flashstore_close(store);
    llama_free(context);
    llama_model_free(model);
    return EXIT_SUCCESS;
}
