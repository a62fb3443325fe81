/* Ready ciphertext, in messages of 2 MiB. OpenSSL stands in for the copy engine. */
#ifndef BENCH_CIPHERTEXT_CIPHERTEXT_H
#define BENCH_CIPHERTEXT_CIPHERTEXT_H

#include "benchmark.h"

extern const benchmark ciphertext_benchmark;

#endif
