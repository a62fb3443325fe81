/* A chat with llama.cpp that survives being killed. It answers each line of its input greedily,
 * saves the conversation after each answer, and starts from the last that was saved.
 *
 *     llama-chat MODEL.gguf STORE LINEAGE [--no-flash-attention] */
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

static void converse(struct llama_context *context, flashstore_lineage *lineage)
{
    const flashstore_stats *stats = flashstore_lineage_stats(lineage);
    flashstore_status status = sequence_restore(lineage, FLASHSTORE_LATEST, context);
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
        check(sequence_save(lineage, context));
        fprintf(
            stderr, "[saved turn %" PRIu64 ": %d tokens, %" PRIu64 " bytes, %" PRIu64 " stored]\n",
            stats->generation, tokens_held(context), stats->logical_bytes, stats->storage_bytes);
    }
    free(line);
    llama_sampler_free(sampler);
}

int main(int argc, char **argv)
{
    require(argc == 4 || (argc == 5 && strcmp(argv[4], "--no-flash-attention") == 0),
            "usage: llama-chat MODEL.gguf STORE LINEAGE [--no-flash-attention]");
    llama_log_set(log_errors, NULL);
    llama_backend_init();
    struct llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    require(model, "cannot load the model");
    struct llama_context_params settings = llama_context_default_params();
    settings.n_ctx = settings.n_batch = CONTEXT_TOKENS;
    if (argc == 5)
        settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    flashstore_system_info system = {0};
    check(flashstore_describe_system(&system));
    settings.n_threads = settings.n_threads_batch = (int32_t)system.threads;
    struct llama_context *context = llama_init_from_model(model, settings);
    require(context, "cannot make a context");

    flashstore *store;
    flashstore_lineage *lineage;
    check(flashstore_open(argv[2], NULL, &store));
    check(flashstore_lineage_open(store, argv[3], &lineage));
    converse(context, lineage);

    flashstore_lineage_close(lineage);
    flashstore_close(store);
    llama_free(context);
    llama_model_free(model);
    return EXIT_SUCCESS;
}
