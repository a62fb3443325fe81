/* A model's weights: as its file has them, and as they are loaded. */
#ifndef DEMO_MODEL_H
#define DEMO_MODEL_H

#include <stddef.h>
#include <stdint.h>

typedef struct tensor {
    char *name;
    size_t size;
    uint8_t *expected; /* within the model's bytes */
    uint8_t *loaded;   /* from memory_allocate() */
} tensor;

typedef struct model {
    uint8_t *bytes; /* a private mapping: changes never reach the file */
    size_t size;
    tensor *tensors;
    size_t tensor_count;
} model;

/* A safetensors file gives its tensors, and any other file one. Each is allocated, but not loaded.
 */
model model_read(const char *path);

/* Likewise, from seeded bytes. */
model model_generate(void);

/* A stand-in for a KV cache: one tensor, of other seeded bytes. */
model model_generate_cache(void);

void model_close(model *self);

/* Copies every tensor to its memory. */
void model_load(const model *self);

/* Changes one expected byte in every hundredth 64 KiB, always the same ones. Returns how many. */
size_t model_change(model *self);

/* Writes over a few KiB of one loaded tensor, at a random place, with bytes that are new each time.
 * For a model from model_generate_cache(). */
void model_scribble(const model *self);

/* Takes a plain copy of what is loaded, and expects that from now on. */
void model_expect_loaded(model *self);

/* Moves every tensor to new memory, full of junk. */
void model_unload(model *self);

/* Stops the demo unless every loaded byte is as expected. */
void model_compare(const model *self);

#endif
