#include "commands/command.h"

#include "output/document.h"
#include "output/text.h"
#include "process/process.h"

#include <inttypes.h>

static flashstore_status supervise(cli_invocation *invocation, flashstore *store)
{
    const process_options options = {.location = invocation->operands[0],
                                     .lineage = invocation->operands[1],
                                     .command = invocation->operands + 2,
                                     .every_seconds = invocation->every_seconds,
                                     .resumes = invocation->resumes,
                                     .retention = invocation->retention,
                                     .note = text_note};
    TRY(snapshot_name_check_lineage(options.lineage, store));
    return process_run(store, &options, &invocation->exit_status);
}

static flashstore_status run(cli_invocation *invocation)
{
    return command_with_store(invocation, FLASHSTORE_OPEN_OR_CREATE, supervise);
}

static json_t *describe(const char *lineage, process_request request, const process_report *report)
{
    static const char *const step_names[STEP_COUNT] = {"stop", "unmap", "driver_checkpoint",
                                                       "criu", "cut",   "driver_restore"};
    json_t *document = document_success();
    document_set_count(document, "gpu_bytes", report->gpu_bytes);
    document_set_count(document, "stored_bytes", report->stored_bytes);
    json_object_set_new(document, "seconds", json_real(report->seconds));
    if (request != PROCESS_CHECKPOINT) {
        json_object_set_new(document, "was_so_already", json_boolean(report->was_so_already));
        return document;
    }
    document_set_snapshot(document, lineage, report->generation);
    document_set_count(document, "image_bytes", report->image_bytes);
    json_object_set_new(document, "pause_seconds", json_real(report->pause_seconds));
    json_t *steps = json_object();
    for (int step = 0; step < STEP_COUNT; step++)
        json_object_set_new(steps, step_names[step], json_real(report->step_seconds[step]));
    json_object_set_new(document, "pause_steps", steps);
    return document;
}

static flashstore_status ask(cli_invocation *invocation, process_request request)
{
    const char *lineage = invocation->operands[1];
    const char *state = request == PROCESS_SUSPEND ? "suspended" : "awake";
    process_report report;
    TRY(process_ask(invocation->operands[0], lineage, request, &report));
    if (request == PROCESS_CHECKPOINT)
        command_note_effect(invocation, "%s@%" PRIu64 " was committed", lineage, report.generation);
    else
        command_note_effect(invocation, "%s is %s", lineage, state);

    if (invocation->json)
        invocation->document = describe(lineage, request, &report);
    else if (request == PROCESS_CHECKPOINT)
        text_line("Saved %s@%" PRIu64 ": %s of GPU memory and %s of processes; stored %s. The "
                  "pause was %.2f s.",
                  lineage, report.generation, size_text(report.gpu_bytes).text,
                  size_text(report.image_bytes).text, size_text(report.stored_bytes).text,
                  report.pause_seconds);
    else if (report.was_so_already)
        text_line("%s is %s already.", lineage, state);
    else if (request == PROCESS_SUSPEND)
        text_line("Suspended %s in %.2f s: freed %s of GPU memory; stored %s.", lineage,
                  report.seconds, size_text(report.gpu_bytes).text,
                  size_text(report.stored_bytes).text);
    else
        text_line("Woke %s in %.2f s.", lineage, report.seconds);
    return FLASHSTORE_OK;
}

static flashstore_status checkpoint(cli_invocation *invocation)
{
    return ask(invocation, PROCESS_CHECKPOINT);
}

static flashstore_status suspend(cli_invocation *invocation)
{
    return ask(invocation, PROCESS_SUSPEND);
}

static flashstore_status wake(cli_invocation *invocation)
{
    return ask(invocation, PROCESS_WAKE);
}

const cli_command run_command = {
    .name = "run",
    .operands = "STORE LINEAGE -- COMMAND...",
    .min_operands = 3,
    .max_operands = SIZE_MAX,
    .summary = "run a program that can be resumed",
    .description =
        "Runs an unmodified program, and saves all its processes and their GPU memory: on time,\n"
        "on request, and before it passes on a SIGTERM. It passes on signals, input, output and\n"
        "the exit status, and creates the store if there is none. Checkpoints take root and\n"
        "CRIU; doctor says what is lacking. The program ends if this command is killed.",
    .run = run,
};

const cli_command checkpoint_command = {
    .name = "checkpoint",
    .operands = "STORE LINEAGE",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "save a running program",
    .description = "Asks the run of that lineage for a snapshot, and waits until it is committed.\n"
                   "The program goes on after a short pause, also if the checkpoint fails.",
    .run = checkpoint,
};

const cli_command suspend_command = {
    .name = "suspend",
    .operands = "STORE LINEAGE",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "free a running program's GPU memory",
    .description =
        "Saves the GPU memory of the run of that lineage, and frees it. The program stays, and\n"
        "its CUDA calls wait until wake. It takes neither root nor CRIU.",
    .run = suspend,
};

const cli_command wake_command = {
    .name = "wake",
    .operands = "STORE LINEAGE",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "let a suspended program go on",
    .description = "Brings back the GPU memory that suspend has freed. If the GPU lacks room, the\n"
                   "program stays suspended.",
    .run = wake,
};
