/* What a tier's two threads run. The argument is the tier. */
#ifndef LIBFLASHSTORE_KV_TIER_THREADS_H
#define LIBFLASHSTORE_KV_TIER_THREADS_H

/* Once it is closing, it reads what is queued, and ends. It may need the keeper for that. */
void *tier_run_reader(void *argument);

/* Once it is closing, it fails the queued writes, waits for those in flight, deletes every pack of
 * a key that ends with the handle, and ends. */
void *tier_run_keeper(void *argument);

#endif
