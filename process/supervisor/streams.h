/* The program's standard streams. CRIU can give a resumed program a new pipe or terminal in place
 * of an old one, but not one kind for another. So the program gets its own, and threads copy
 * between those and ours. Only a file as standard input is handed over as it is. */
#ifndef PROCESS_SUPERVISOR_STREAMS_H
#define PROCESS_SUPERVISOR_STREAMS_H

#include <pthread.h>

#include "process/failure.h"

enum {
    STREAM_COUNT = 3
};

typedef struct stream {
    /* As CRIU knows it. Empty for a file, and for an error stream that is also the output. */
    char name[48];
    int inner; /* the program's end; 0 once it is handed over */
    pthread_t copier;
    bool has_copier;
} stream;

/* Opens streams that suit ours or, unless `former` is NULL, that can replace those so named. Close
 * them after a failure too. */
MUST_CHECK flashstore_status streams_open(stream streams[STREAM_COUNT], const char *const *former);

/* Gives the descriptors that a new program starts with. */
void streams_for_child(const stream streams[STREAM_COUNT], int descriptors[STREAM_COUNT]);

/* Closes our copies of the program's ends. */
void streams_hand_over(stream streams[STREAM_COUNT]);

/* Once the program has ended, waits until its output is passed on. */
void streams_close(stream streams[STREAM_COUNT]);

/* Fails if output was lost, unless its reader had left. */
MUST_CHECK flashstore_status streams_outcome(void);

bool stream_is_terminal(const char *name);

#endif
