/* One thread's part in LANE_ENCODE and LANE_DECODE: the work on a page that lies in its scratch
 * memory. Only threads that meet an encoded page have one. */
#ifndef GPU_HOST_CODER_H
#define GPU_HOST_CODER_H

#include <stdatomic.h>

#include "gpu/page_cipher.h"

typedef struct host_coder host_coder;

/* Leaves `*coder` as it is unless that is NULL. */
MUST_CHECK flashstore_status host_coder_require(host_coder **coder);

/* Wipes it. NULL is fine. */
void host_coder_destroy(host_coder *self);

/* Encodes the batch's page `number`, of which `page` is a copy. `output_bytes` counts what all
 * threads have put in the batch's output. */
void host_coder_encode(host_coder *self, const lane_batch *work, uint32_t number,
                       const uint8_t *page, atomic_uint *output_bytes);

/* Opens the links of the batch's page `number`, and decodes them to `page`. Sets the page's status,
 * but does not check its id. The caller makes `cipher` forget its key. */
MUST_CHECK flashstore_status host_coder_decode(host_coder *self, page_cipher *cipher,
                                               const lane_batch *work, uint32_t number,
                                               uint8_t *page);

#endif
