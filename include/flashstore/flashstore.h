/* flashstore saves GPU and host memory, encrypted and deduplicated, to storage that nobody has to
 * trust. This header reaches the whole API.
 *
 * Conventions
 * - Zero or NULL in a field, or a NULL pointer to an options struct, means the default.
 * - Strings and structs that are passed in are copied, unless their header says otherwise.
 * - Any thread may make any call, also beside others on the same handle, unless its header says
 *   otherwise. But closing a handle must follow every other call on it. NULL may be closed.
 * - The library never prints, exits or handles signals, and leaves the caller's current CUDA device
 *   as it was.
 *
 * Later releases keep every call, field, constant and enum value. They may add values to an enum,
 * and a struct is of one of three kinds.
 * - It starts with `struct_size`, and may gain fields. Whoever allocates it sets that to its
 *   sizeof, also if the library is to fill it. Zero stands for the fields of release 0.1, for good:
 *   the library then neither reads nor writes a later one. Fields that the program lacks have their
 *   defaults. Those that the library lacks are filled with zeros, or as input must be zero, or the
 *   call fails with FLASHSTORE_UNSUPPORTED.
 * - "The library's": it is handed out by pointer, one at a time, and may gain fields at its end.
 * - "Frozen": it is used in arrays or within another struct, and never changes.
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
#include <flashstore/sys/conformance.h>
#include <flashstore/sys/dirty_source.h>
#include <flashstore/sys/s3.h>
#include <flashstore/sys/storage.h>
#include <flashstore/sys/vault.h>
#include <flashstore/system.h>
#include <flashstore/upkeep.h>
#include <flashstore/uvm.h>

#endif
