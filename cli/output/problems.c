#include "output/problems.h"

#include "output/document.h"
#include "output/text.h"

#include <inttypes.h>
#include <string.h>

bool problems_show_progress(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    return progress_update(&((problem_printer *)context)->bar, done_bytes, total_bytes);
}

void problems_print(void *context, const flashstore_problem *problem)
{
    problem_printer *printer = context;
    if (!*printer->first_problem)
        snprintf(printer->first_problem, sizeof printer->first_problem, "%s", problem->message);
    if (printer->problems) {
        json_t *item = document_append(printer->problems);
        if (problem->object)
            document_set_text(item, "object", problem->object);
        if (problem->lineage)
            document_set_snapshot(item, problem->lineage, problem->generation);
        document_set_text(item, "message", problem->message);
        return;
    }
    progress_clear(&printer->bar);
    char snapshot[FLASHSTORE_MAX_LINEAGE_NAME_BYTES + 24] = "";
    if (problem->lineage)
        snprintf(snapshot, sizeof snapshot, "%s@%" PRIu64, problem->lineage, problem->generation);
    const char *subject = problem->object ? problem->object : snapshot;
    if (strstr(problem->message, subject))
        text_line("%s", problem->message);
    else
        text_line("%s: %s", subject, problem->message);
    fflush(stdout);
}
