/* Writes bytes into a plan's files, at their temporary paths. Runs of zeros become holes. */
#ifndef CLI_RESTORE_FILE_WRITER_H
#define CLI_RESTORE_FILE_WRITER_H

#include "restore/destination.h"

typedef struct file_writer file_writer;

/* The plan and the destination must outlive the writer. The caller destroys it, after a failure
 * too. */
MUST_CHECK flashstore_status file_writer_create(const file_tree *plan,
                                                const restore_destination *destination,
                                                file_writer **writer);

/* `file` is an entry's place in the plan. Any thread may call this, once for each byte. */
MUST_CHECK flashstore_status file_writer_write(const file_writer *writer, size_t file,
                                               uint64_t offset, const void *buffer, size_t size);

/* Creates the files that nothing was written to, and closes all, ready to be published. */
MUST_CHECK flashstore_status file_writer_finish(file_writer *writer);

/* NULL is fine. */
void file_writer_destroy(file_writer *writer);

#endif
