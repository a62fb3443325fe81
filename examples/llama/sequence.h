/* Saves and restores the KV cache of a llama.cpp context's one sequence. */
#ifndef EXAMPLES_LLAMA_SEQUENCE_H
#define EXAMPLES_LLAMA_SEQUENCE_H

#include <flashstore/flashstore.h>
#include <llama.h>

#include "weights.h"

/* Stores about the KV of the tokens that are new since the last save or restore. */
flashstore_status sequence_save(flashstore_lineage *lineage, struct llama_context *context,
                                weights_hash weights);

/* FLASHSTORE_NOT_FOUND if there is no such snapshot. One of other weights or another layout is
 * refused, and so is a damaged one, before llama.cpp sees any of it. */
flashstore_status sequence_restore(flashstore_lineage *lineage, uint64_t generation,
                                   struct llama_context *context, weights_hash weights);

#endif
