/* Every client is a command line that moves the same folder of files to the same server and back.
 * Each run has a new server, since one that has deleted objects keeps their space. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fatal.h"
#include "state.h"
#include "storage/s3_server.h"
#include "units.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* rclone at its quickest: many files at once, no MD5, and no requests beyond the transfers. */
#define RCLONE(from, to)                                                                           \
    "rclone", "copy", from, to, "--config=", "--s3-provider=Other", "--transfers=8",               \
        "--ignore-checksum", "--s3-disable-checksum", "--s3-no-check-bucket", "--s3-no-head",      \
        "--use-server-modtime", "--s3-endpoint", self->server.endpoint, "--s3-access-key-id",      \
        getenv("AWS_ACCESS_KEY_ID"), "--s3-secret-access-key", getenv("AWS_SECRET_ACCESS_KEY")

static const char *const s3_transfer_rows[] = {S3_TRANSFER_ROWS, NULL};

enum {
    SAVE,
    RESTORE,
    WAYS
};

typedef struct client {
    series rates[WAYS], cpu[WAYS];
} client;

typedef struct comparison {
    bench *bench;
    const char *folder; /* holds "source", and for a while "restored/source" */
    s3_server server;
    client curl, libs3, rclone, restic;
    long_text libs3_skip_reason;
} comparison;

static span file_part(const comparison *self, uint64_t number)
{
    uint64_t rest = self->bench->options.size_bytes - number * SLOT_BYTES;
    return (span){self->bench->ring.base, min_u64(SLOT_BYTES, rest)};
}

static uint64_t file_count(const comparison *self)
{
    return pieces_in(self->bench->options.size_bytes, SLOT_BYTES);
}

static void write_source(const comparison *self)
{
    if (mkdir(text_of("%s/source", self->folder).text, 0700) != 0)
        fatal("cannot write in %s: %m", self->folder);
    for (uint64_t number = 0; number < file_count(self); number++) {
        long_text path = text_of("%s/source/%u", self->folder, (unsigned)number);
        span part = file_part(self, number);
        platform_host()->fill(part, number);
        int file = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (file < 0 || write(file, part.base, part.size) != (ssize_t)part.size || close(file))
            fatal("cannot write %s: %m", path.text);
    }
}

static void verify_and_delete_restored(const comparison *self)
{
    for (uint64_t number = 0; number < file_count(self); number++) {
        long_text path = text_of("%s/restored/source/%u", self->folder, (unsigned)number);
        span part = file_part(self, number);
        int file = open(path.text, O_RDONLY | O_CLOEXEC);
        if (file < 0 || read(file, part.base, part.size) != (ssize_t)part.size)
            fatal("%s did not come back whole", path.text);
        close(file);
        state_verify(platform_host(), part, number);
    }
    scratch_remove_folder(text_of("%s/restored", self->folder).text);
}

static void time_client(const comparison *self, client *figures, const char *const *save,
                        const char *const *restore)
{
    uint64_t size = self->bench->options.size_bytes;
    for (int way = SAVE; way < WAYS; way++) {
        storage_warm_memory(size);
        program_cost cost = program_run(self->folder, way == SAVE ? save : restore);
        series_add(&figures->rates[way], gigabytes_per_second(size, cost.seconds));
        series_add(&figures->cpu[way], cost.cpu_seconds);
    }
    verify_and_delete_restored(self);
}

static void time_flashstore(const comparison *self, client *figures, const char *url)
{
    long_text program = text_of("%s/flashstore", program_folder().text);
    const char *keys = "--authority=keys";
    program_run(self->folder, WORDS(program.text, "init", url, keys));
    time_client(self, figures, WORDS(program.text, "save", url, "bench", "source", keys),
                WORDS(program.text, "restore", url, "bench", "restored", keys));
    scratch_remove_folder(text_of("%s/keys", self->folder).text);
}

static void time_rclone(comparison *self)
{
    long_text remote = text_of(":s3:%s/rclone", self->server.bucket);
    time_client(self, &self->rclone, WORDS(RCLONE("source", remote.text)),
                WORDS(RCLONE(remote.text, "restored/source")));
}

static void time_restic(comparison *self)
{
    long_text store = text_of("--repo=s3:%s/%s/restic", self->server.endpoint, self->server.bucket);
    const char *key = "--password-command=echo bench";
    program_run(self->folder, WORDS("restic", "init", store.text, key, "--repository-version=2"));
    time_client(self, &self->restic,
                WORDS("restic", "backup", store.text, key, "--compression=off", "source"),
                WORDS("restic", "restore", store.text, key, "--target=restored", "latest"));
}

/* A new server is slow at first: it makes its volumes and grows its heap. */
static void warm_server(const comparison *self)
{
    long_text program = text_of("%s/flashstore", program_folder().text);
    long_text url = text_of("s3://%s/warm-up", self->server.bucket);
    const char *keys = "--authority=keys";
    program_run(self->folder, WORDS(program.text, "init", url.text, keys));
    program_run(self->folder, WORDS(program.text, "save", url.text, "bench", "source", keys));
}

static bool wants(const comparison *self, const series pair[WAYS])
{
    return bench_wants(self->bench, &pair[SAVE]) || bench_wants(self->bench, &pair[RESTORE]);
}

static void run_once(comparison *self)
{
    warm_server(self);
    long_text url = text_of("s3://%s/libs3?client=libs3", self->server.bucket);
    const char *skip_reason = storage_why_unavailable(url.text);
    self->libs3_skip_reason = text_of("%s", skip_reason ? skip_reason : "");
    if (wants(self, self->curl.rates) || wants(self, self->curl.cpu))
        time_flashstore(self, &self->curl, text_of("s3://%s/curl", self->server.bucket).text);
    if ((wants(self, self->curl.rates) || wants(self, self->libs3.rates)) &&
        program_is_installed("rclone"))
        time_rclone(self);
    if (wants(self, self->libs3.rates) && !skip_reason)
        time_flashstore(self, &self->libs3, url.text);
    if (wants(self, self->curl.cpu) && program_is_installed("restic"))
        time_restic(self);
}

/* A row whose peer is not installed is neither met nor missed. */
static void report(const comparison *self)
{
    uint64_t size = self->bench->options.size_bytes;
    const target speed = {RATIO_AT_LEAST, 0.8, ANYWHERE}, cpu = {RATIO_AT_MOST, 0.5, ANYWHERE};
    const client *ours = &self->curl, *libs3 = &self->libs3, *rclone = &self->rclone;
    for (int way = SAVE; way < WAYS; way++)
        bench_report(self->bench, (row){&ours->rates[way], &rclone->rates[way], speed, size, NULL});
    for (int way = SAVE; way < WAYS; way++)
        bench_report(self->bench, (row){&ours->cpu[way], &self->restic.cpu[way], cpu, size, NULL});
    for (int way = SAVE; way < WAYS; way++) {
        bench_report(self->bench,
                     (row){&libs3->rates[way], &rclone->rates[way], speed, size, NULL});
        if (*self->libs3_skip_reason.text)
            bench_skip(self->bench, libs3->rates[way].name, self->libs3_skip_reason.text);
    }
}

#define CLIENT(save, restore)                                                                      \
    {                                                                                              \
        .rates = {{save, "GB/s"}, {restore, "GB/s"}},                                              \
        .cpu = {{save "-cpu", "CPU s"}, {restore "-cpu", "CPU s"}},                                \
    }

void measure_s3_transfers(bench *parent)
{
    if (!bench_wants_any(parent, s3_transfer_rows))
        return;
    comparison self = {.bench = parent,
                       .folder = parent->scratch.files,
                       .curl = CLIENT("s3-save", "s3-restore"),
                       .libs3 = CLIENT("libs3-save", "libs3-restore"),
                       .rclone = CLIENT("rclone-save", "rclone-restore"),
                       .restic = CLIENT("restic-save", "restic-restore")};
    scratch_start_afresh(&parent->scratch);
    write_source(&self);
    for (unsigned run = 0; run < parent->options.runs; run++) {
        if (!s3_server_start(&self.server, parent)) {
            storage_skip_all(parent, s3_transfer_rows, self.server.skip_reason.text);
            return;
        }
        run_once(&self);
        s3_server_stop(&self.server);
    }
    report(&self);
}
