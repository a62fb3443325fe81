/* The gate that every one of the program's CUDA calls passes. Thread-safe. */
#ifndef PROCESS_PRELOAD_GATE_H
#define PROCESS_PRELOAD_GATE_H

#include <stdbool.h>

/* Waits while the gate is closed, unless this thread is inside already. */
void gate_enter(void);
void gate_leave(void);

/* A stream capture cannot be saved, so calls pass a closing gate until every capture has ended.
 * Call these from inside. */
void gate_begin_capture(void);
void gate_end_capture(void);
bool gate_has_captures(void);

/* Holds new calls back, and waits until no call is inside and no capture is under way. Unless
 * gate_lock() follows, the gate opens by itself `seconds` after this call. */
bool gate_close(int seconds);

/* Keeps the gate closed until gate_open(). False if it has opened by itself. */
bool gate_lock(bool suspends);

/* Whether it is locked for a suspend. */
bool gate_is_suspended(void);

void gate_open(void);

/* In the child of a fork(). */
void gate_reset(void);

#endif
