/* flashstore saves GPU and host memory, encrypted and deduplicated, to storage that nobody has to
 * trust. This header reaches the whole API.
 *
 * Conventions
 * - A struct that the caller fills starts with `struct_size`. Set it to the struct's sizeof; zero
 *   stands for the fields of the first release. Zero or NULL in any other field, or a NULL pointer
 *   to an options struct, means the default.
 * - A struct that the library hands out by pointer may gain fields at its end.
 * - Strings and structs that are passed in are copied, unless their header says otherwise.
 * - The library never prints, exits or handles signals, and leaves the caller's current CUDA device
 *   as it was.
 *
 * Caveats
 * - Whoever loses the authority loses the keys, and with them the store, unless they were exported
 *   since the last rotation.
 * - A handle belongs to the process that opened it. After fork() the child's calls on it fail.
 * - A restore that fails has written only authentic bytes, but maybe not all of them. */
#ifndef FLASHSTORE_FLASHSTORE_H
#define FLASHSTORE_FLASHSTORE_H

#include <flashstore/check.h>
#include <flashstore/checkpoint.h>
#include <flashstore/copy.h>
#include <flashstore/group.h>
#include <flashstore/key.h>
#include <flashstore/kv.h>
#include <flashstore/kv_parts.h>
#include <flashstore/lineage.h>
#include <flashstore/mark.h>
#include <flashstore/snapshot.h>
#include <flashstore/status.h>
#include <flashstore/store.h>
#include <flashstore/sys/authority.h>
#include <flashstore/sys/ciphertext_source.h>
#include <flashstore/sys/dirty_source.h>
#include <flashstore/sys/storage.h>
#include <flashstore/system.h>
#include <flashstore/upkeep.h>
#include <flashstore/uvm.h>

#endif
