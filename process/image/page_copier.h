/* Copies the program's memory into the image on several cores, where CRIU would use one.
 *
 * CRIU finds pipes in place of its files of pages, and so only passes on references to the pages.
 * The program must therefore stay frozen until page_copier_finish() has returned, and nobody may
 * write to its memory while a reference waits. */
#ifndef PROCESS_IMAGE_PAGE_COPIER_H
#define PROCESS_IMAGE_PAGE_COPIER_H

#include "process/failure.h"

typedef struct page_copier page_copier;

/* Takes CRIU's first `file_count` files of pages: it has one for each process, and then one for
 * each piece of shared memory. It writes any others itself. Close it after a failure too. */
MUST_CHECK flashstore_status page_copier_start(int folder, size_t file_count, page_copier **copier);

/* A socket of the copier's. It answers each byte once it has copied all that CRIU passed on before,
 * and is shut down when the copier finishes. */
int page_copier_barrier(const page_copier *copier);

/* Once CRIU has written all, waits for the copies and puts files in place of the pipes. */
MUST_CHECK flashstore_status page_copier_finish(page_copier *copier);

/* CRIU must have ended. NULL is fine. */
void page_copier_close(page_copier *copier);

#endif
