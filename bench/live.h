/* What the benchmarks of live checkpoints share. */
#ifndef BENCH_LIVE_H
#define BENCH_LIVE_H

#include <flashstore/checkpoint.h>

/* Begins a checkpoint with the default options, and sleeps until it is ready for its cut. */
flashstore_checkpoint *live_begin_and_wait(flashstore_lineage *lineage);

/* Ends the process unless the lineage's last checkpoint sealed at least this many pages: one that
 * found them already stored would have had too little to do. */
void live_require_sealed(const flashstore_lineage *lineage, size_t pages);

/* Says on stderr what the lineage's last checkpoint did. */
void live_print_stats(const flashstore_lineage *lineage);

#endif
