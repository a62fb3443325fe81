/* The demo ends at the first thing that does not go as it should. */
#ifndef DEMO_STOP_H
#define DEMO_STOP_H

#include <flashstore/status.h>

/* Prints one line and exits with status 1. "%m" stands for errno's text. */
__attribute__((noreturn, format(printf, 1, 2))) void stop(const char *format, ...);

/* Stops unless a call into the library has succeeded. */
void check(flashstore_status status);

#endif
