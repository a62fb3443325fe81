/* flashstore saves GPU and host memory, encrypted and deduplicated, to storage that nobody has to
 * trust. This header reaches the whole API.
 *
 * Conventions
 * - Zero or NULL in a field, or a NULL pointer to an options struct, means the default.
 * - Strings and structs that are passed in are copied, unless their header says otherwise.
 * - Any thread may make any call, also beside others on the same handle, unless its header says
 *   otherwise. But closing a handle must follow every other call on it. NULL may be closed.
 * - The library never prints or exits, and leaves the caller's current CUDA device as it was. The
 *   only signal that it handles is a SIGBUS of its own mappings; see docs/backends.md.
 *
 * Leave a struct's `struct_size` 0, in an output too, and the headers supply it. A struct that is
 * called "the library's" is only handed out by pointer. Later releases may add fields and enum
 * values, so start each struct with an initializer, and rebuild the program for each release.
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
#include <flashstore/encoding.h>
#include <flashstore/group.h>
#include <flashstore/key.h>
#include <flashstore/kv.h>
#include <flashstore/kv_parts.h>
#include <flashstore/label.h>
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
