#include "parts.h"

#include <stdlib.h>
#include <string.h>

#include "fatal.h"
#include "process.h"

typedef struct message {
    size_t index;
    bool on_gpu;
    scratch scratch;
    options options; /* its pointers mean nothing to the child; the next two stand in for them */
    char benchmark[64];
    char only[4096];
    /* The answer, brought up to date after each row. */
    char rows[1 << 16];
    char table[1 << 13];
} message;

static message *answer;

static void update_answer(const bench *self)
{
    size_t room = sizeof answer->rows - 1;
    size_t size = json_dumpb(self->rows, answer->rows, room, JSON_COMPACT);
    if (size == 0 || size > room || fflush(self->table) != 0)
        fatal("a part's rows do not fit its answer");
}

void parts_serve(const part *parts)
{
    answer = process_message(sizeof *answer);
    bench self = {.options = answer->options,
                  .platform = process_platform(answer->on_gpu),
                  .scratch = answer->scratch,
                  .rows = json_array(),
                  .table = fmemopen(answer->table, sizeof answer->table - 1, "w"),
                  .after_row = update_answer};
    self.options.benchmark = answer->benchmark;
    self.options.directory = answer->scratch.root;
    self.options.only = answer->only[0] ? answer->only : NULL;
    if (!self.rows || !self.table)
        fatal("out of memory");
    parts[answer->index].measure(&self);
    fclose(self.table);
    json_decref(self.rows);
}

bool parts_call(bench *self, size_t index)
{
    message *call = must_allocate(1, sizeof *call);
    call->index = index;
    call->on_gpu = self->platform->is_gpu;
    call->scratch = self->scratch;
    call->options = self->options;
    snprintf(call->benchmark, sizeof call->benchmark, "%s", self->options.benchmark);
    const char *only = self->options.only ? self->options.only : "";
    if ((size_t)snprintf(call->only, sizeof call->only, "%s", only) >= sizeof call->only)
        fatal("--only is too long");

    bool succeeded = process_try(call->benchmark, call, sizeof *call);
    json_t *rows = json_loads(call->rows, 0, NULL);
    if (rows) {
        json_array_extend(self->rows, rows);
        fputs(call->table, self->table);
        if (self->after_row)
            self->after_row(self);
    }
    json_decref(rows);
    free(call);
    return succeeded;
}

static bool is_reported(const bench *self, const char *name)
{
    for (size_t i = 0; i < json_array_size(self->rows); i++) {
        const json_t *reported = json_object_get(json_array_get(self->rows, i), "name");
        if (strcmp(json_string_value(reported), name) == 0)
            return true;
    }
    return false;
}

static void note_failure(bench *self, const part *failed)
{
    self->has_failed_rows |= !failed->skip_reason;
    for (const char *const *name = failed->rows; *name; name++) {
        if (is_reported(self, *name))
            continue;
        if (failed->skip_reason)
            bench_skip(self, *name, failed->skip_reason);
        else
            bench_fail(self, *name, "its process ended early; the cause is on stderr");
    }
}

void parts_run(bench *self, const part *parts)
{
    for (size_t i = 0; parts[i].measure; i++)
        if (bench_wants_any(self, parts[i].rows) && !parts_call(self, i))
            note_failure(self, &parts[i]);
}
