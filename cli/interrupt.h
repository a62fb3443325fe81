/* Turning Ctrl-C, SIGTERM and SIGHUP into a request to stop. */
#ifndef CLI_INTERRUPT_H
#define CLI_INTERRUPT_H

#include "failure.h"

/* From now on those signals only set a flag, unless the program was started ignoring them. One that
 * comes over a second after the first ends the program at once. */
void interrupt_catch(void);

/* FLASHSTORE_CANCELLED once a signal has come. Any thread may call it. */
MUST_CHECK flashstore_status interrupt_check(void);

#endif
