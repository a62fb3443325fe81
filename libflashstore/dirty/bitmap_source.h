/* The dirty source for a bitmap that the application sets, in host or GPU memory. */
#ifndef LIBFLASHSTORE_DIRTY_BITMAP_SOURCE_H
#define LIBFLASHSTORE_DIRTY_BITMAP_SOURCE_H

#include <flashstore/sys/dirty_source.h>

#include "libflashstore/pipeline/span.h"

/* Fills `source` on success alone. FLASHSTORE_INVALID if the region's bitmap is not all there. */
MUST_CHECK flashstore_status bitmap_source_open(const flashstore_region *region, workspaces *spaces,
                                                flashstore_dirty_source *source);

#endif
