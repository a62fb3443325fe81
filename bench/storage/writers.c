/* Many processes that save to one store on S3 without rest, each to a lineage of its own. */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <flashstore/sys/storage.h>

#include "fatal.h"
#include "storage/remote.h"
#include "units.h"

enum {
    WRITERS = 32,
    SECONDS = 15
};

typedef struct writer {
    pthread_t thread; /* waits for its process */
    const bench *bench;
    step plan;
    step_result result;
} writer;

typedef struct listing {
    uint64_t objects;
    sem_t ended;
} listing;

static void count_object(flashstore_request *request, const char *name, uint64_t size)
{
    (void)name;
    (void)size;
    ((listing *)request->owner)->objects++;
}

static void end_listing(flashstore_request *request, flashstore_status status, const char *message)
{
    if (status != FLASHSTORE_OK)
        fatal("%s", message);
    sem_post(&((listing *)request->owner)->ended);
}

static uint64_t count_catalogs(const char *url)
{
    flashstore_storage storage = {.struct_size = sizeof storage};
    MUST(flashstore_storage_open(url, &storage));
    listing found = {0};
    sem_init(&found.ended, 0, 0);
    flashstore_request request = {.struct_size = sizeof request,
                                  .name = "catalogs/",
                                  .found = count_object,
                                  .done = end_listing,
                                  .owner = &found};
    storage.list(storage.context, &request);
    TEMP_FAILURE_RETRY(sem_wait(&found.ended));
    flashstore_storage_close(&storage);
    sem_destroy(&found.ended);
    return found.objects;
}

static void *run_writer(void *context)
{
    writer *self = context;
    self->result = step_run(self->bench, self->plan);
    return NULL;
}

/* Returns their saves added up, and the slowest of all. */
static step_result run_writers(const remote *s3, long_text url, unsigned count)
{
    writer writers[WRITERS];
    step plan = {.kind = STEP_SAVE_OFTEN,
                 .location = url,
                 .size_bytes = SMALL_STATE_BYTES,
                 .end_seconds = now_seconds() + (double)remote_scaled(s3, SECONDS, 1)};
    for (unsigned i = 0; i < count; i++) {
        snprintf(plan.lineage, sizeof plan.lineage, "%u", i);
        plan.seed = (uint64_t)i << 15;
        writers[i] = (writer){.bench = s3->bench, .plan = plan};
        if ((errno = pthread_create(&writers[i].thread, NULL, run_writer, &writers[i])))
            fatal("cannot start a thread: %m");
    }
    step_result all = {0};
    for (unsigned i = 0; i < count; i++) {
        pthread_join(writers[i].thread, NULL);
        all.saves += writers[i].result.saves;
        if (writers[i].result.slowest_save_seconds > all.slowest_save_seconds)
            all.slowest_save_seconds = writers[i].result.slowest_save_seconds;
    }
    return all;
}

void measure_writers(remote *s3)
{
    bench *self = s3->bench;
    if (!bench_wants_any(self, (const char *[]){WRITER_ROWS, NULL}))
        return;
    unsigned count = (unsigned)remote_scaled(s3, WRITERS, 3);
    series slowest = {"writers-slowest", "s", 0, {0}}, saves = {"in all", "saves", 0, {0}};
    series requests = {"writers-requests", "a save", 0, {0}};
    series catalogs = {"writers-catalogs", "left by a save", 0, {0}};
    for (unsigned run = 0; run < self->options.runs; run++) {
        long_text url = remote_create_store(s3, text_of("writers-%u", run).text, 0);
        relay_simulate(s3->relay, (relay_network){.latency_seconds = REMOTE_LATENCY_SECONDS});
        relay_take_traffic(s3->relay);
        step_result all = run_writers(s3, url, count);
        series_add(&requests, (double)relay_take_traffic(s3->relay).requests / (double)all.saves);
        relay_simulate(s3->relay, (relay_network){0});
        series_add(&slowest, all.slowest_save_seconds);
        series_add(&saves, (double)all.saves);
        series_add(&catalogs, (double)count_catalogs(url.text) / (double)all.saves);
    }
    const series writers = {"among", "writers", 1, {count}};
    const target none = {NO_TARGET, 0, ANYWHERE};
    bench_report(self, (row){&slowest, NULL, {AT_MOST, 6, ANYWHERE}, SMALL_STATE_BYTES, &writers});
    bench_report(self, (row){&requests, NULL, none, SMALL_STATE_BYTES, &saves});
    bench_report(self, (row){&catalogs, NULL, none, SMALL_STATE_BYTES, &saves});
}
