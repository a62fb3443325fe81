#include "commands/restore_job.h"

#include "interrupt.h"
#include "output/document.h"
#include "output/text.h"
#include "tree/path.h"

#include <inttypes.h>

enum {
    MAX_ATTEMPTS = 100
};

static void report(cli_invocation *invocation, const restore_method *method, const restore_job *job)
{
    const snapshot_name *name = &job->name;
    const char *folder = invocation->operands[2];
    size_t files = tree_file_count(&job->plan);
    uint64_t bytes = tree_bytes(&job->plan);
    double seconds = progress_seconds(&job->bar);
    command_note_effect(invocation, "%s@%" PRIu64 " was %s", name->lineage, name->generation,
                        method->was_done);
    if (!invocation->json) {
        text_line("%s %s@%" PRIu64 " to %s: %s, %s, in %.2f s.", method->done, name->lineage,
                  name->generation, folder, count_text(files, "file").text, size_text(bytes).text,
                  seconds);
        return;
    }
    json_t *document = invocation->document = document_success();
    document_set_snapshot(document, name->lineage, name->generation);
    document_set_text(document, "directory", folder);
    document_set_count(document, "files", files);
    document_set_count(document, "folders", job->plan.count - files);
    document_set_count(document, "bytes", bytes);
    json_object_set_new(document, "seconds", json_real(seconds));
}

flashstore_status restore_job_open_destination(restore_job *job)
{
    interrupt_catch();
    const excluded_folders exclusions = exclusions_of_store(job->store);
    return destination_open(job->invocation->operands[2], &job->plan, &exclusions,
                            job->invocation->force, &job->destination);
}

static flashstore_status write_temporary(const restore_method *method, restore_job *job)
{
    flashstore_status status = method->write(job);
    progress_clear(&job->bar);
    return status;
}

static void discard(restore_job *job)
{
    destination_close(job->destination);
    job->destination = NULL;
    tree_free(&job->plan);
}

/* Whether `generation` was forgotten, and the lineage has others. */
static bool was_superseded(flashstore *store, const char *lineage, uint64_t generation)
{
    flashstore_listing *listing;
    if (flashstore_list(store, lineage, &listing) != FLASHSTORE_OK)
        return false;
    size_t count = flashstore_listing_count(listing);
    bool is_listed = false;
    for (size_t i = 0; i < count; i++)
        is_listed |= flashstore_listing_at(listing, i)->generation == generation;
    flashstore_listing_close(listing);
    return count > 0 && !is_listed;
}

/* A writer's retention may forget the newest snapshot while it is being read. The job then discards
 * what it has written and starts again, so that two generations never mix. */
static flashstore_status write_newest_temporary(const restore_method *method, restore_job *job)
{
    snapshot_name *name = &job->name;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        TRY(flashstore_latest_generation(job->store, name->lineage, &name->generation));
        flashstore_status status = write_temporary(method, job);
        if ((status != FLASHSTORE_NOT_FOUND && status != FLASHSTORE_CONFLICT) ||
            !was_superseded(job->store, name->lineage, name->generation))
            return status;
        text_note("%s@%" PRIu64 " was forgotten meanwhile: starting again from the newest",
                  name->lineage, name->generation);
        discard(job);
        TRY(interrupt_check());
    }
    return FAIL(FLASHSTORE_CONFLICT,
                "nothing was %s, since the snapshots of %s are forgotten faster than they "
                "can be read: have its writer keep more of them",
                method->was_done, name->lineage);
}

static flashstore_status write_files(const restore_method *method, restore_job *job)
{
    TRY(snapshot_name_parse(job->invocation->operands[1], &job->name));
    job->name.rank = job->invocation->rank;
    if (job->name.rank.is_given && job->name.generation == FLASHSTORE_LATEST)
        return FAIL_USAGE(
            "with --rank, name the generation, so that every rank restores the same one");
    TRY(job->name.generation == FLASHSTORE_LATEST ? write_newest_temporary(method, job)
                                                  : write_temporary(method, job));
    return destination_publish(job->destination);
}

flashstore_status restore_job_run(cli_invocation *invocation, const restore_method *method)
{
    if (path_was_url(invocation->operands[2]))
        return FAIL_USAGE("DIR reads as a URL, but %s writes to a local folder: name one "
                          "or, if a folder does have such a name, go into it and write \".\"",
                          invocation->command->name);
    restore_job job = {.invocation = invocation};
    TRY(command_open_store(invocation, FLASHSTORE_OPEN_READ_ONLY, &job.store));
    job.bar = progress_start(method->doing);
    flashstore_status status = write_files(method, &job);
    if (status == FLASHSTORE_OK)
        report(invocation, method, &job);
    discard(&job);
    flashstore_close(job.store);
    return status;
}
