/* The end of a mark phase: marks the stored pages that the deltas in use depend on. They are found
 * afresh each time, at the cost of a lookup for each delta in use. */
#ifndef LIBFLASHSTORE_UPKEEP_BASE_MARKS_H
#define LIBFLASHSTORE_UPKEEP_BASE_MARKS_H

#include "libflashstore/upkeep/mark_phase.h"

/* Call this once the snapshots' own pages are marked. Of a page that is needed it keeps every copy
 * that might be the only one with a whole chain, so no page that can be read ceases to be. It may
 * set `has_missing_pages`, and sets `may_have_unknown_bases`. */
MUST_CHECK flashstore_status base_marks_add(mark_phase *marked);

/* Leaves only the snapshots' own pages marked. */
void base_marks_remove(mark_phase *marked);

#endif
