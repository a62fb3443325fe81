#include "libflashstore/store/findings.h"

#include <inttypes.h>

#include "libflashstore/arguments.h"

flashstore_status findings_begin(findings *found, const flashstore_check_options *options,
                                 flashstore_check_result *result)
{
    *found = (findings){0};
    TRY(STRUCT_IN(&found->options, options));
    found->progress =
        (progress){.callback = found->options.progress, .context = found->options.context};
    return result ? STRUCT_OUT(result, &found->result) : FLASHSTORE_OK;
}

static void report(findings *found, flashstore_problem problem)
{
    /* A copy, since the callback's own calls may replace the thread's message. */
    kept_error cause = {0};
    error_keep(&cause, FLASHSTORE_DAMAGED);
    error_keep(&found->first_problem, FLASHSTORE_DAMAGED);
    problem.message = cause.message;
    if (found->options.report)
        found->options.report(found->options.context, &problem);
}

void findings_add_object(findings *found, const char *object)
{
    found->result.damaged_objects++;
    report(found, (flashstore_problem){.object = object});
}

void findings_add_snapshot(findings *found, const char *lineage, uint64_t generation)
{
    found->result.damaged_snapshots++;
    report(found, (flashstore_problem){.lineage = lineage, .generation = generation});
}

flashstore_status findings_end(findings *found, flashstore_status status,
                               flashstore_check_result *result)
{
    if (result)
        TRY(STRUCT_OUT(result, &found->result));
    TRY(status);
    TRY(progress_finish(&found->progress));
    uint64_t objects = found->result.damaged_objects;
    if (objects > 1)
        return FAIL(FLASHSTORE_DAMAGED, "%s; %" PRIu64 " objects are damaged in all",
                    found->first_problem.message, objects);
    return error_raise(&found->first_problem);
}
