/* The thread that does the supervisor's requests in this process. See process/protocol.h. */
#ifndef PROCESS_PRELOAD_AGENT_H
#define PROCESS_PRELOAD_AGENT_H

/* Any thread may call it, any number of times. */
void agent_start(void);

#endif
