#include "commands/restore_job.h"

#include "restore/extract.h"
#include "restore/plan.h"
#include "tree/contents.h"

static flashstore_status restore_contents(restore_job *job, snapshot_contents *contents)
{
    const cli_invocation *invocation = job->invocation;
    TRY(contents_open(job->store, &job->name, contents));
    TRY(plan_restore(&contents->tree, invocation->operands + 3, invocation->operand_count - 3,
                     &job->plan));
    TRY(restore_job_open_destination(job));
    return extract_files(job->store, contents->snapshot, &job->plan, job->destination, &job->bar);
}

static flashstore_status write_files(restore_job *job)
{
    snapshot_contents contents = {0};
    flashstore_status status = restore_contents(job, &contents);
    contents_close(&contents);
    return status;
}

static flashstore_status run(cli_invocation *invocation)
{
    return restore_job_run(invocation,
                           &(restore_method){"Restoring", "Restored", "restored", write_files});
}

const cli_command restore_command = {
    .name = "restore",
    .operands = "STORE LINEAGE[@GENERATION] DIR [NAME...]",
    .min_operands = 3,
    .max_operands = SIZE_MAX,
    .summary = "write a snapshot's files",
    .description =
        "Writes a snapshot, by default the newest, into DIR, which it creates. NAMEs pick some of\n"
        "its files or folders. Files get their names only once all are complete. A snapshot that\n"
        "a program saved gives a file for each region and blob. --force replaces files that exist.",
    .run = run,
};
