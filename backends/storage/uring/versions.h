/* The functions of a conditional_storage, in a directory. Their context is a `directory`.
 *
 * An object is a folder of numbered versions, and the highest is its content. A writer fills a
 * draft, sees that the version it read is still the highest, and links the draft under the next
 * number, which fails for all but one. The winner deletes the earlier versions, but the drafts for
 * their numbers first. So a writer that has slept cannot take a number that is free again. */
#ifndef BACKENDS_STORAGE_URING_VERSIONS_H
#define BACKENDS_STORAGE_URING_VERSIONS_H

#include "backends/storage/conditional.h"

MUST_CHECK flashstore_status versions_read(void *context, conditional_object *object, size_t room);

MUST_CHECK flashstore_status versions_replace(void *context, const conditional_object *object,
                                              bool *is_in_doubt);

#endif
