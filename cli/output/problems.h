/* Showing the problems that a verify, a scrub or a repair finds, as it finds them. */
#ifndef CLI_OUTPUT_PROBLEMS_H
#define CLI_OUTPUT_PROBLEMS_H

#include "output/progress.h"

#include <flashstore/flashstore.h>
#include <jansson.h>

typedef struct problem_printer {
    progress_bar bar;
    json_t *problems;         /* NULL unless JSON is wanted */
    char first_problem[1024]; /* its message, or the start of it */
} problem_printer;

/* The library's two callbacks, for a context that is a problem_printer. */
bool problems_show_progress(void *context, uint64_t done_bytes, uint64_t total_bytes);
void problems_print(void *context, const flashstore_problem *problem);

#endif
