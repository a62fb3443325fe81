#include "sequence.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "layout.h"

#define TRY(call)                                                                                  \
    do {                                                                                           \
        flashstore_status tried = (call);                                                          \
        if (tried != FLASHSTORE_OK)                                                                \
            return tried;                                                                          \
    } while (0)

typedef struct model_name {
    char text[512];
    size_t bytes_before_hash;
} model_name;

/* llama.cpp itself accepts the state of any model of the same shape. */
static model_name name_model(const struct llama_context *context, weights_hash weights)
{
    const struct llama_model *model = llama_get_model(context);
    char name[200], kind[200];
    llama_model_meta_val_str(model, "general.name", name, sizeof name);
    llama_model_desc(model, kind, sizeof kind);
    model_name named;
    snprintf(named.text, sizeof named.text, "%s (%s, %" PRIu64 " bytes)", name, kind,
             llama_model_size(model));
    size_t end = named.bytes_before_hash = strlen(named.text);
    snprintf(named.text + end, sizeof named.text - end, " of the weights %016" PRIx64 "%016" PRIx64,
             weights.high, weights.low);
    return named;
}

/* Release 0.1 saved the name without the hash. */
static bool is_same_model(bytes saved, const model_name *model)
{
    return (saved.size == strlen(model->text) || saved.size == model->bytes_before_hash) &&
           memcmp(saved.data, model->text, saved.size) == 0;
}

static flashstore_status save_parts(flashstore_lineage *lineage, const char *model, bytes frame,
                                    bytes records)
{
    TRY(flashstore_blob_set(lineage, "model", model, strlen(model)));
    TRY(flashstore_blob_set(lineage, "frame", frame.data, frame.size));
    TRY(flashstore_blob_set(lineage, "records", records.data, records.size));
    return flashstore_save(lineage, NULL, NULL);
}

flashstore_status sequence_save(flashstore_lineage *lineage, struct llama_context *context,
                                weights_hash weights)
{
    bytes state = {.size = llama_state_seq_get_size(context, 0)}, frame = {0}, records = {0};
    if (!(state.data = malloc(state.size)))
        return flashstore_fail(FLASHSTORE_NO_MEMORY, "out of memory");
    state.size = llama_state_seq_get_data(context, state.data, state.size, 0);
    flashstore_status status = layout_split(state, &frame, &records);
    free(state.data);
    if (status == FLASHSTORE_OK)
        status = save_parts(lineage, name_model(context, weights).text, frame, records);
    free(frame.data);
    free(records.data);
    return status;
}

static flashstore_status get_blob(flashstore_lineage *lineage, const char *name, bytes *blob)
{
    const void *data;
    if (flashstore_blob_get(lineage, name, &data, &blob->size) != FLASHSTORE_OK)
        return flashstore_fail(FLASHSTORE_INVALID, "%s, so it holds no conversation",
                               flashstore_error_message());
    blob->data = (uint8_t *)data;
    return FLASHSTORE_OK;
}

flashstore_status sequence_restore(flashstore_lineage *lineage, uint64_t generation,
                                   struct llama_context *context, weights_hash weights)
{
    bytes saved_model = {0}, frame = {0}, records = {0}, state = {0};
    TRY(flashstore_restore(lineage, generation, NULL));
    TRY(get_blob(lineage, "model", &saved_model));
    TRY(get_blob(lineage, "frame", &frame));
    TRY(get_blob(lineage, "records", &records));
    model_name model = name_model(context, weights);
    if (!is_same_model(saved_model, &model))
        return flashstore_fail(FLASHSTORE_INVALID, "the conversation is with %.*s, not with %s",
                               (int)saved_model.size, saved_model.data, model.text);

    flashstore_status status = layout_join(frame, records, &state);
    if (status == FLASHSTORE_OK &&
        llama_state_seq_set_data(context, state.data, state.size, 0) == 0)
        status =
            flashstore_fail(FLASHSTORE_UNSUPPORTED,
                            "llama.cpp refused the conversation's KV layout: it needs the same "
                            "cache types and flash attention, and a context that it fits");
    free(state.data);
    return status;
}
