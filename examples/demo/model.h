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

void model_close(model *self);

/* Copies every tensor to its memory. */
void model_load(const model *self);

/* Changes one expected byte in every hundredth 64 KiB, always the same ones. Returns how many. */
size_t model_change(model *self);

/* Stops the demo unless every loaded byte is as expected. */
void model_compare(const model *self);

#endif
