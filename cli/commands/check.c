/* verify and scrub, which differ only in how deep they look. */
#include "commands/command.h"

#include "interrupt.h"
#include "output/document.h"
#include "output/progress.h"
#include "output/text.h"

#include <inttypes.h>
#include <string.h>

typedef struct check_job {
    progress_bar bar;
    json_t *problems; /* NULL unless JSON is wanted */
} check_job;

static bool show_progress(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    return progress_update(&((check_job *)context)->bar, done_bytes, total_bytes);
}

static void report_problem(void *context, const flashstore_problem *problem)
{
    check_job *check = context;
    if (check->problems) {
        json_t *item = document_append(check->problems);
        if (problem->object)
            document_set_text(item, "object", problem->object);
        if (problem->lineage)
            document_set_snapshot(item, problem->lineage, problem->generation);
        document_set_text(item, "message", problem->message);
        return;
    }
    progress_clear(&check->bar);
    if (problem->lineage)
        text_line("snapshot %s@%" PRIu64 ": %s", problem->lineage, problem->generation,
                  problem->message);
    else if (!problem->object || strstr(problem->message, problem->object))
        text_line("%s", problem->message);
    else
        text_line("%s: %s", problem->object, problem->message);
    fflush(stdout);
}

static void add_counts(json_t *document, const flashstore_check_result *result, bool is_verify)
{
    document_set_count(document, "objects", result->objects);
    document_set_count(document, "bytes", result->bytes);
    document_set_count(document, "damaged_objects", result->damaged_objects);
    if (is_verify) {
        document_set_count(document, "pages", result->pages);
        document_set_count(document, "snapshots", result->snapshots);
        document_set_count(document, "damaged_snapshots", result->damaged_snapshots);
    }
}

/* Verifies `store` or, if that is NULL, scrubs. */
static flashstore_status run_check(cli_invocation *invocation, flashstore *store)
{
    interrupt_catch();
    check_job check = {.bar = progress_start(store ? "Verifying" : "Scrubbing")};
    if (invocation->json) {
        invocation->document = document_success();
        check.problems = document_set_array(invocation->document, "problems");
    }
    const flashstore_check_options options = {.struct_size = sizeof options,
                                              .progress = show_progress,
                                              .report = report_problem,
                                              .context = &check};
    flashstore_check_result result = {.struct_size = sizeof result};
    flashstore_status status =
        store ? flashstore_verify(store, &options, &result)
              : flashstore_scrub(invocation->operands[0], &invocation->store_options, &options,
                                 &result);
    progress_clear(&check.bar);

    if (invocation->json && (status == FLASHSTORE_OK || status == FLASHSTORE_DAMAGED))
        add_counts(invocation->document, &result, store != NULL);
    else if (status == FLASHSTORE_OK && store)
        text_line("Verified %s: %s in %s, %s. All is authentic.",
                  count_text(result.snapshots, "snapshot").text,
                  count_text(result.pages, "page").text, count_text(result.objects, "object").text,
                  size_text(result.bytes).text);
    else if (status == FLASHSTORE_OK)
        text_line("Scrubbed %s, %s. All checksums hold.", count_text(result.objects, "object").text,
                  size_text(result.bytes).text);
    return status;
}

static flashstore_status run_verify(cli_invocation *invocation)
{
    return command_with_store(invocation, FLASHSTORE_OPEN_READ_ONLY, run_check);
}

static flashstore_status run_scrub(cli_invocation *invocation)
{
    return run_check(invocation, NULL);
}

const cli_command verify_command = {
    .name = "verify",
    .operands = "STORE",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "authenticate every page in use",
    .description =
        "Reads and authenticates everything that the snapshots need. Prints each damaged\n"
        "object and each snapshot that it affects, and then exits with 3.",
    .run = run_verify,
};

const cli_command scrub_command = {
    .name = "scrub",
    .operands = "STORE",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "check checksums, without keys",
    .description =
        "Compares every object with its checksum. It needs no key, so it finds bit rot, but not\n"
        "forgery, rollback or a missing object. Prints each damaged object, and then exits with 3.",
    .run = run_scrub,
};
