/* llama.cpp writes a sequence's state layer by layer, so one more token shifts nearly every byte.
 * Here it is rearranged into
 *
 *   records   for each token in turn, its position and its keys and values of every layer
 *   a frame   the few bytes that are left: the state as it would be with no rows
 *
 * so that new tokens only append. It takes the state of one plain attention cache. */
#ifndef EXAMPLES_LLAMA_LAYOUT_H
#define EXAMPLES_LLAMA_LAYOUT_H

#include <flashstore/status.h>

typedef struct bytes {
    uint8_t *data;
    size_t size;
} bytes;

/* Both fail with FLASHSTORE_UNSUPPORTED for another layout. The caller frees what they give, after
 * a failure too. */
flashstore_status layout_split(bytes state, bytes *frame, bytes *records);
flashstore_status layout_join(bytes frame, bytes records, bytes *state);

#endif
