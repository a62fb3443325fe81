/* What a KV cache must do on every device. */
#ifndef TESTS_LIBFLASHSTORE_KV_DEVICE_SUITE_H
#define TESTS_LIBFLASHSTORE_KV_DEVICE_SUITE_H

#include "tests/libflashstore/kv/engine.h"

/* Returns how many tests failed. */
int run_kv_suite(const subject *memory);

#endif
