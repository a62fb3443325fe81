/* Turns what the driver reads into a ciphertext source's messages. */
#ifndef GPU_UVM_CIPHERTEXT_READER_H
#define GPU_UVM_CIPHERTEXT_READER_H

#include <flashstore/uvm.h>

#include "gpu/uvm/driver.h"

/* A ciphertext source's `read`, for a region of `region_bytes`. Thread-safe. */
MUST_CHECK flashstore_status uvm_read_ciphertext(const uvm_driver *driver,
                                                 const flashstore_uvm_options *options,
                                                 uint64_t region_bytes,
                                                 flashstore_ciphertext_request *request);

#endif
