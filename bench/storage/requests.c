/* Counts the HTTP requests of a small commit. */
#include "changing_state.h"
#include "checkpoint/checkpoint.h"
#include "fatal.h"
#include "storage/remote.h"
#include "units.h"

enum {
    /* Enough for the chain to get a new base, and the catalog's segments to be merged. */
    SMALL_COMMITS = 100
};

static flashstore_lineage *open_lineage(const bench *self, const char *url, span state)
{
    flashstore *store = storage_open_store(&self->scratch, url);
    flashstore_lineage *lineage = checkpoint_open_lineage(store, state);
    flashstore_close(store);
    return lineage;
}

static void commit_one_page(changing_state *record, flashstore_lineage *lineage)
{
    uint32_t page = record->last_seed % (uint32_t)(record->state.size / PAGE_BYTES);
    changing_state_write(record, &page, 1);
    MUST(flashstore_save(lineage, NULL, NULL));
}

static void count_requests(bench *self, const char *url, relay *counter)
{
    uint64_t size = self->options.size_bytes, most = 0;
    series commit = {"requests-commit", "requests", 0, {0}};
    series reopened = {"with opening the store again", "requests", 0, {0}};
    changing_state record = changing_state_create(self->platform, size);
    flashstore_lineage *lineage = open_lineage(self, url, record.state);
    MUST(flashstore_save(lineage, NULL, NULL));
    flashstore_lineage_close(lineage);

    relay_take_traffic(counter);
    lineage = open_lineage(self, url, record.state);
    commit_one_page(&record, lineage);
    series_add(&reopened, (double)relay_take_traffic(counter).requests);
    for (unsigned i = 0; i < SMALL_COMMITS; i++) {
        commit_one_page(&record, lineage);
        most = max_u64(most, relay_take_traffic(counter).requests);
    }
    series_add(&commit, (double)most);

    changing_state_erase(&record);
    MUST(flashstore_restore(lineage, FLASHSTORE_LATEST, NULL));
    changing_state_verify(&record);
    flashstore_lineage_close(lineage);
    changing_state_destroy(&record);
    bench_report(self, (row){&commit, NULL, {AT_MOST, 8, ANYWHERE}, size, &reopened});
}

void measure_requests(remote *s3)
{
    bench *self = s3->bench;
    if (!bench_wants_any(self, (const char *[]){"requests-commit", NULL}))
        return;
    count_requests(self, remote_create_store(s3, "requests", 0).text, s3->relay);
}
