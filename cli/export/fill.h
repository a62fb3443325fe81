/* Writing the shards of a snapshot's ranks to their places in a safetensors file. */
#ifndef CLI_EXPORT_FILL_H
#define CLI_EXPORT_FILL_H

#include "export/layout.h"
#include "output/progress.h"
#include "restore/file_writer.h"

/* Writes all of the layout to the writer's `file`. It reads each region once, and holds none of
 * them in memory. */
MUST_CHECK flashstore_status fill_safetensors(flashstore *store,
                                              const flashstore_snapshot_info *info,
                                              const file_layout *layout, const file_writer *writer,
                                              size_t file, progress_bar *bar);

#endif
