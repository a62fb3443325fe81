#include "libflashstore/packs/parallel_reader.h"

#include <stdlib.h>

#include "support/array.h"

enum {
    STRETCH_PAGES = 4096,
    STRETCH_BYTES = 256 << 20,
    REPORT_MS = 2
};

typedef struct parallel_reading {
    page_reader model;
    workspace *space;
    const wanted_pages *wanted;
    size_t stretch_pages;
    _Atomic uint64_t unreported_bytes;
    event stretch_ended;
    pthread_mutex_t lock;
    page_reader *reader; /* the lock guards its handler, its `again` and its counts */
} parallel_reading;

static flashstore_status report_damage(void *context, const wanted_page *page,
                                       flashstore_status cause, bool is_lost)
{
    parallel_reading *self = context;
    const damage_handler *handler = &self->reader->on_damage;
    pthread_mutex_lock(&self->lock);
    flashstore_status status = handler->report(handler->context, page, cause, is_lost);
    pthread_mutex_unlock(&self->lock);
    return status;
}

static flashstore_status read_stretch(void *context, size_t step, uint32_t worker)
{
    (void)worker;
    parallel_reading *self = context;
    const size_t first = step * self->stretch_pages;
    wanted_pages again = {0},
                 stretch = {.pages = self->wanted->pages + first,
                            .count = min_u64(self->wanted->count - first, self->stretch_pages)};
    progress done = {0};
    page_reader own = self->model;
    own.progress = &done;
    own.again = &again;
    flashstore_status status = cancel_check();
    if (status == FLASHSTORE_OK)
        status = page_reader_run(&own, self->space, &stretch);

    pthread_mutex_lock(&self->lock);
    self->reader->opened_bytes += own.opened_bytes;
    self->reader->read_bytes += own.read_bytes;
    for (size_t i = 0; status == FLASHSTORE_OK && i < again.count; i++)
        status = wanted_pages_add(self->reader->again, again.pages[i].location,
                                  again.pages[i].destination);
    pthread_mutex_unlock(&self->lock);
    free(again.pages);
    self->unreported_bytes += done.done_bytes;
    event_signal(&self->stretch_ended);
    return status;
}

/* A report that fails has cancelled the scope, and so ends the readers. */
static flashstore_status run_and_report(parallel_reading *self, workers *threads)
{
    progress *reports = self->reader->progress;
    worker_job job = {.run = read_stretch,
                      .context = self,
                      .steps = divide_up(self->wanted->count, self->stretch_pages),
                      .scope = cancel_current()};
    workers_start(threads, &job);
    for (bool is_finished = false; !is_finished;) {
        event_wait(&self->stretch_ended, deadline_after_ms(REPORT_MS));
        is_finished = workers_finished(threads, &job);
        const uint64_t bytes = atomic_exchange(&self->unreported_bytes, 0);
        reports->done_bytes += bytes;
        if (bytes > 0)
            IGNORE(progress_report(reports));
        cancel_poll();
    }
    TRY(workers_wait(threads, &job));
    return progress_report(reports);
}

flashstore_status page_reader_run_parallel(page_reader *reader, workspace *space,
                                           wanted_pages *wanted)
{
    const size_t stretch_pages = min_u64(STRETCH_PAGES, STRETCH_BYTES / reader->spans->page_bytes);
    /* One reader keeps more of a remote storage's connections busy than a few stretches would. */
    if (wanted->count <= 2 * stretch_pages || !pack_index_has_deltas(reader->index) ||
        (storage_is_remote(reader->storage) && !reader->prefetched))
        return page_reader_run(reader, space, wanted);
    TRY(wanted_pages_sort(wanted));
    /* They are threads of its own, since they wait for work of the store's pools. */
    workers *threads = NULL;
    TRY(workers_create(PARALLEL_READERS, &threads));
    parallel_reading self = {.model = *reader,
                             .space = space,
                             .wanted = wanted,
                             .stretch_pages = stretch_pages,
                             .reader = reader};
    self.model.on_damage = (damage_handler){report_damage, &self};
    self.model.opened_bytes = self.model.read_bytes = 0;
    pthread_mutex_init(&self.lock, NULL);
    event_init(&self.stretch_ended);
    flashstore_status status = run_and_report(&self, threads);
    workers_destroy(threads);
    event_free(&self.stretch_ended);
    pthread_mutex_destroy(&self.lock);
    return status;
}
