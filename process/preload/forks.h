/* A child that is forked once the driver runs cannot use CUDA. But it inherits the driver's
 * descriptors and mappings, which neither the driver nor CRIU could then save. */
#ifndef PROCESS_PRELOAD_FORKS_H
#define PROCESS_PRELOAD_FORKS_H

/* From now on such a child has /dev/null and empty addresses in their place. */
void forks_watch(void);

#endif
