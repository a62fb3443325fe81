/* Tells one set of weights from another. llama.cpp shows neither a model's tensors nor a context's
 * adapters, so this hashes their files. It guards against a mistake, not against a forged model. */
#ifndef EXAMPLES_LLAMA_WEIGHTS_H
#define EXAMPLES_LLAMA_WEIGHTS_H

#include <flashstore/status.h>
#include <llama.h>

/* It starts as {0}, and depends on all that is added, and on the order. */
typedef struct weights_hash {
    uint64_t low, high;
} weights_hash;

/* Reads the file that llama_model_load_from_file() was given, and the other files of a split. */
flashstore_status weights_add_model(weights_hash *hash, const struct llama_model *model,
                                    const char *path);

/* For a LoRA adapter or a control vector. */
flashstore_status weights_add_file(weights_hash *hash, const char *path);

/* For a setting that changes the KV, such as an adapter's scale. */
void weights_add_bytes(weights_hash *hash, const void *data, size_t size);

#endif
