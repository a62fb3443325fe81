/* Pre-copy: which regions it stores, in what order, and when it has done enough. */
#ifndef LIBFLASHSTORE_CHECKPOINT_PRECOPY_H
#define LIBFLASHSTORE_CHECKPOINT_PRECOPY_H

#include "libflashstore/checkpoint/capture.h"

/* Prepares the capture, takes all that its cut will need, and runs the rounds. An interruption ends
 * them early and is no failure. */
MUST_CHECK flashstore_status precopy_run(capture *self);

/* Once what the cut staged is scanned: learns which regions change too fast to be worth storing
 * early. */
void precopy_learn(const capture *self);

#endif
