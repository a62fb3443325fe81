#include "commands/restore_job.h"

#include "export/description.h"
#include "export/fill.h"
#include "output/text.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DESCRIPTION_BYTES = 256 << 20
};

/* A snapshot cannot have any other file written, such as one with code. */
static const char *const settings_files[] = {"adapter_config.json", "config.json",
                                             "generation_config.json"};

/* transformers applies an adapter that lies beside a model, and vLLM prefers shards to one file. */
static const char *const rival_files[] = {"adapter_config.json", "model.safetensors.index.json",
                                          "model-*-of-*.safetensors"};

typedef struct export_state {
    flashstore_snapshot *snapshot; /* the rank that has the description */
    char *description;
    chosen_weights weights;
    file_layout layout;
    file_writer *writer;
} export_state;

static flashstore_status open_last_rank(const restore_job *job, flashstore_snapshot **snapshot)
{
    snapshot_name name = job->name;
    name.rank = (chosen_rank){.is_given = true};
    TRY(snapshot_name_open(&name, job->store, snapshot));
    name.rank.number = flashstore_snapshot_describe(*snapshot)->rank_count - 1;
    if (name.rank.number == 0)
        return FLASHSTORE_OK;
    flashstore_snapshot_close(*snapshot);
    *snapshot = NULL;
    return snapshot_name_open(&name, job->store, snapshot);
}

static flashstore_status lay_out(const char *key, export_state *self)
{
    bool is_distributed = flashstore_snapshot_describe(self->snapshot)->rank_count > 1;
    const flashstore_region_info *blob = flashstore_snapshot_region_find(
        self->snapshot, is_distributed ? DISTRIBUTED_BLOB_NAME : TORCH_BLOB_NAME);
    if (!blob)
        return FAIL(FLASHSTORE_INVALID, "flashstore.torch did not save it: use flashstore restore");
    if (blob->size > MAX_DESCRIPTION_BYTES)
        return FAIL(FLASHSTORE_INVALID, "its values other than tensors take over 256 MiB");
    if (!(self->description = calloc(blob->size + 1, 1)))
        return FAIL_NO_MEMORY();
    TRY(flashstore_snapshot_read(self->snapshot, blob->name, 0, self->description, blob->size));
    TRY(weights_choose(self->description, is_distributed, key, &self->weights));
    return layout_make(self->weights.tensors, &self->layout);
}

static flashstore_status add_file(file_tree *plan, const char *name, uint64_t size)
{
    return tree_add(plan, (tree_entry){.region_kind = FLASHSTORE_REGION_STREAMED, .size = size},
                    name, strlen(name), name);
}

static flashstore_status plan_files(const export_state *self, file_tree *plan)
{
    for (size_t i = 0; i < sizeof settings_files / sizeof *settings_files; i++) {
        const json_t *text = json_object_get(self->weights.files, settings_files[i]);
        if (json_is_string(text))
            TRY(add_file(plan, settings_files[i], json_string_length(text)));
    }
    if (plan->count == 0)
        text_note("the snapshot has no config.json: from_pretrained() needs the model's own");
    TRY(add_file(plan, self->weights.is_adapter ? "adapter_model.safetensors" : "model.safetensors",
                 self->layout.file_bytes));
    tree_sort(plan);
    return FLASHSTORE_OK;
}

static bool is_rival(const char *name)
{
    for (size_t i = 0; i < sizeof rival_files / sizeof *rival_files; i++)
        if (fnmatch(rival_files[i], name, 0) == 0)
            return true;
    return false;
}

static flashstore_status refuse_rivals(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return FLASHSTORE_OK;
    flashstore_status status = FLASHSTORE_OK;
    for (const struct dirent *entry; status == FLASHSTORE_OK && (entry = readdir(listing));)
        if (is_rival(entry->d_name))
            status = FAIL(FLASHSTORE_EXISTS,
                          "%s holds other weights, which a loader would use, so nothing was "
                          "exported: move %s and its companions away, or choose another folder",
                          folder, entry->d_name);
    closedir(listing);
    return status;
}

static flashstore_status export_files(restore_job *job, export_state *self)
{
    TRY(open_last_rank(job, &self->snapshot));
    const flashstore_snapshot_info *info = flashstore_snapshot_describe(self->snapshot);
    flashstore_status status = lay_out(job->invocation->selection, self);
    if (status != FLASHSTORE_OK)
        return flashstore_fail(status, "cannot export %s@%" PRIu64 ": %s", info->lineage,
                               info->generation, flashstore_error_message());
    if (*self->weights.key && !job->invocation->selection)
        text_note("exporting what is under \"%s\"; --select chooses another part",
                  self->weights.key);
    if (!self->weights.is_adapter)
        TRY(refuse_rivals(job->invocation->operands[2]));
    TRY(plan_files(self, &job->plan));
    TRY(restore_job_open_destination(job));
    TRY(file_writer_create(&job->plan, job->destination, &self->writer));
    for (size_t i = 0; i < job->plan.count; i++) {
        const tree_entry *entry = &job->plan.entries[i];
        const char *text = json_string_value(json_object_get(self->weights.files, entry->path));
        TRY(strstr(entry->path, ".safetensors")
                ? fill_safetensors(job->store, info, &self->layout, self->writer, i, &job->bar)
                : file_writer_write(self->writer, i, 0, text, entry->size));
    }
    return file_writer_finish(self->writer);
}

static flashstore_status write_files(restore_job *job)
{
    export_state self = {0};
    flashstore_status status = export_files(job, &self);
    file_writer_destroy(self.writer);
    layout_free(&self.layout);
    weights_free(&self.weights);
    free(self.description);
    flashstore_snapshot_close(self.snapshot);
    return status;
}

static flashstore_status run(cli_invocation *invocation)
{
    return restore_job_run(invocation,
                           &(restore_method){"Exporting", "Exported", "exported", write_files});
}

const cli_command export_command = {
    .name = "export",
    .operands = "STORE LINEAGE[@GENERATION] DIR",
    .min_operands = 3,
    .max_operands = 3,
    .summary = "write PyTorch's weights as safetensors",
    .description =
        "Writes the model of a PyTorch or distributed snapshot, by default the newest, into DIR\n"
        "as model.safetensors, with its config.json if it is a model of transformers. A PEFT\n"
        "model gives its adapter. The files are not encrypted. --force replaces files that exist.",
    .run = run,
};
