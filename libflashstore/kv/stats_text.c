/* Prints stats in Prometheus's text format. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "libflashstore/kv/in_flight.h"
#include "libflashstore/kv/inputs.h"
#include "support/array.h"

#define PREFIX "flashstore_kv_"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define COUNTER(field, help)                                                                       \
    {                                                                                              \
#field "_total", "counter", help, offsetof(flashstore_kv_stats, field)                     \
    }
#define GAUGE(field, help)                                                                         \
    {                                                                                              \
#field, "gauge", help, offsetof(flashstore_kv_stats, field)                                \
    }

static const struct {
    const char *name;
    const char *type;
    const char *help;
    size_t offset;
} metrics[] = {
    COUNTER(pool_hits, "Pages that lookups found in the pool."),
    COUNTER(tier_hits, "Pages that lookups found in the tier alone."),
    COUNTER(misses, "Pages that lookups did not find."),
    COUNTER(pool_evictions, "Pages evicted from the pool."),
    COUNTER(tier_evictions, "Pages evicted from the tier."),
    COUNTER(pushed_back, "Pages refused for lack of a slot, or of room in a queue."),
    COUNTER(failed_tags, "Pages that failed authentication."),
    COUNTER(tier_errors, "Calls to the storage or the authority that failed."),
    COUNTER(put_bytes, "Bytes sealed into the pool."),
    COUNTER(get_bytes, "Bytes opened from the pool."),
    COUNTER(tier_written_bytes, "Bytes written to the tier."),
    COUNTER(tier_read_bytes, "Bytes of pages read from the tier."),
    COUNTER(key_rotations, "Times that the data key was replaced."),
    COUNTER(cuda_calls, "Calls to the CUDA driver for puts, gets and their ordering."),
    COUNTER(lost_events, "Events that were dropped before they were taken."),
    GAUGE(pool_slots, "Slots of the pool."),
    GAUGE(pool_ready_slots, "Slots whose memory is allocated."),
    GAUGE(pool_pages, "Pages in the pool."),
    GAUGE(tier_pages, "Pages in the tier."),
    GAUGE(tier_bytes, "Bytes that the tier's packs take."),
    GAUGE(tier_packs, "Packs in the tier."),
    GAUGE(tier_unwritten_pages, "Pages that are still to be written to the tier."),
};

typedef struct printer {
    FILE *out;
    const flashstore_kv_label *labels;
    size_t label_count;
} printer;

static flashstore_status check_labels(const flashstore_kv_label *labels, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *name = labels[i].name;
        if (!name || !labels[i].value || strspn(name, LETTERS) == 0 ||
            name[strspn(name, LETTERS "0123456789")] || strncmp(name, "__", 2) == 0 ||
            strcmp(name, "le") == 0)
            return FAIL(FLASHSTORE_INVALID,
                        "label %zu needs a value, and a name of letters, digits and '_' that "
                        "Prometheus does not reserve",
                        i);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcmp(name, labels[earlier].name) == 0)
                return FAIL(FLASHSTORE_INVALID, "the label '%s' is given twice", name);
    }
    return FLASHSTORE_OK;
}

static void print_label(FILE *out, bool is_first, const char *name, const char *value)
{
    fprintf(out, "%c%s=\"", is_first ? '{' : ',', name);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            fputc('\\', out);
        fputc(*value == '\n' ? 'n' : *value, out);
    }
    fputc('"', out);
}

/* Prints a sample's name and labels. `bound` is a histogram bucket's upper bound, or NULL. */
static void print_series(const printer *self, const char *name, const char *suffix,
                         const char *bound)
{
    fprintf(self->out, PREFIX "%s%s", name, suffix);
    for (size_t i = 0; i < self->label_count; i++)
        print_label(self->out, i == 0, self->labels[i].name, self->labels[i].value);
    if (bound)
        print_label(self->out, self->label_count == 0, "le", bound);
    fputs(bound || self->label_count ? "} " : " ", self->out);
}

static void print_heading(const printer *self, const char *name, const char *type, const char *help)
{
    fprintf(self->out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

/* Fractions are printed as two integers, since the locale may have a decimal comma. */
static void print_histogram(const printer *self, const char *name, const char *help,
                            const flashstore_kv_latency *latency)
{
    print_heading(self, name, "histogram", help);
    uint64_t count = 0;
    for (int i = 0; i < FLASHSTORE_KV_LATENCY_BUCKETS; i++) {
        char bound[32] = "+Inf";
        int microseconds = FIRST_BUCKET_MICROSECONDS << i;
        if (i < FLASHSTORE_KV_LATENCY_BUCKETS - 1)
            snprintf(bound, sizeof bound, "%d.%06d", microseconds / 1000000,
                     microseconds % 1000000);
        count += latency->buckets[i];
        print_series(self, name, "_bucket", bound);
        fprintf(self->out, "%" PRIu64 "\n", count);
    }
    print_series(self, name, "_sum", NULL);
    fprintf(self->out, "%" PRIu64 ".%09" PRIu64 "\n", latency->total_ns / 1000000000,
            latency->total_ns % 1000000000);
    print_series(self, name, "_count", NULL);
    fprintf(self->out, "%" PRIu64 "\n", count);
}

static void print_all(const printer *self, const flashstore_kv_stats *stats)
{
    for (size_t i = 0; i < COUNT_OF(metrics); i++) {
        print_heading(self, metrics[i].name, metrics[i].type, metrics[i].help);
        print_series(self, metrics[i].name, "", NULL);
        fprintf(self->out, "%" PRIu64 "\n",
                *(const uint64_t *)((const char *)stats + metrics[i].offset));
    }
    print_histogram(self, "put_seconds", "How long puts took.", &stats->put_latency);
    print_histogram(self, "get_seconds", "How long gets took.", &stats->get_latency);
}

flashstore_status flashstore_kv_stats_text(const flashstore_kv_stats *stats,
                                           const flashstore_kv_label *labels, size_t label_count,
                                           char *text, size_t size, size_t *length)
{
    REQUIRE(stats);
    REQUIRE(length);
    if (label_count > 0)
        REQUIRE(labels);
    if (size > 0)
        REQUIRE(text);
    flashstore_kv_stats ours;
    TRY(STRUCT_IN(&ours, stats));
    TRY(check_labels(labels, label_count));

    char *whole = NULL;
    printer self = {open_memstream(&whole, length), labels, label_count};
    if (!self.out)
        return FAIL_NO_MEMORY();
    print_all(&self, &ours);
    bool failed = ferror(self.out);
    failed = fclose(self.out) != 0 || failed;
    if (!failed && size > 0)
        snprintf(text, size, "%s", whole);
    free(whole);
    return failed ? FAIL_NO_MEMORY() : FLASHSTORE_OK;
}
