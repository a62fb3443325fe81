#include "libflashstore/pipeline/progress.h"

#include "support/array.h"
#include "support/clock.h"

static flashstore_status call_back(progress *self, uint64_t done_bytes, uint64_t total_bytes)
{
    self->reported_bytes = max_u64(self->reported_bytes, done_bytes);
    if (self->callback && !cancel_is_requested(&self->scope)) {
        /* Library calls that the callback makes must not share this call's cancel scope. */
        cancel_binding own = cancel_bind((cancel_binding){0});
        if (!self->callback(self->context, self->reported_bytes, total_bytes))
            cancel_request(&self->scope);
        cancel_bind(own);
        cancel_note_answer(&self->scope);
    }
    return cancel_flag_check(&self->scope.is_cancelled);
}

/* A total that is not yet known must not look like the end. */
static void repeat_last_report(cancel_scope *scope)
{
    progress *self = (progress *)scope;
    IGNORE(call_back(self, 0, self->total_bytes ? self->total_bytes : self->reported_bytes + 1));
}

void progress_enter(progress *self)
{
    self->scope.ask = repeat_last_report;
    cancel_note_answer(&self->scope);
    self->outer = cancel_bind((cancel_binding){&self->scope, .asks = true});
}

void progress_enter_silently(progress *self)
{
    self->outer = cancel_bind((cancel_binding){.scope = &self->scope});
}

void progress_leave(progress *self)
{
    cancel_bind(self->outer);
}

flashstore_status progress_report(progress *self)
{
    uint64_t total_bytes = self->total_bytes;
    return total_bytes ? call_back(self, min_u64(self->done_bytes, total_bytes - 1), total_bytes)
                       : FLASHSTORE_OK;
}

flashstore_status progress_finish(progress *self)
{
    return call_back(self, self->total_bytes, self->total_bytes);
}

double seconds_now(void)
{
    return (double)clock_now_ns() * 1e-9;
}
