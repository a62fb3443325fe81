/* Reads the JSON in which flashstore.torch describes a snapshot, as docs/pytorch.md specifies it,
 * and picks the tensors to export. It does no I/O. */
#ifndef CLI_EXPORT_DESCRIPTION_H
#define CLI_EXPORT_DESCRIPTION_H

#include "failure.h"

#include <jansson.h>

#define TORCH_BLOB_NAME "/flashstore/torch"
#define DISTRIBUTED_BLOB_NAME "/flashstore/torch-distributed"

/* Every number in these is a real, and only their outermost structure has been checked. */
typedef struct chosen_weights {
    /* Maps each exported name to {"dtype", "shape", "shards"}. A shard is [rank, region, offsets,
     * sizes], where null offsets are zeros. A tensor that is not plain has no dtype. */
    json_t *tensors;
    json_t *files;   /* maps names such as "config.json" to their text; or NULL */
    bool is_adapter; /* these are the weights of a PEFT adapter */
    char *key;       /* the part of the state that was chosen, with dots; empty for all of it */
} chosen_weights;

/* Fills zeroed weights, which the caller frees, after a failure too. `text` ends with a zero byte,
 * and is changed. `key` is a path in the state, with slashes or dots, or NULL for its model. */
MUST_CHECK flashstore_status weights_choose(char *text, bool is_distributed, const char *key,
                                            chosen_weights *weights);

void weights_free(chosen_weights *weights);

#endif
