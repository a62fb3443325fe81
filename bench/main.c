/* flashstore-bench: measures the library, through its public API, beside the hardware's ceilings.
 */
#include <stdlib.h>
#include <string.h>

#include "benchmark.h"
#include "chain/chain.h"
#include "checkpoint/checkpoint.h"
#include "ciphertext/ciphertext.h"
#include "kv/kv.h"
#include "pause/pause.h"
#include "scale/scale.h"
#include "storage/storage.h"

static const benchmark *const benchmarks[] = {
    &checkpoint_benchmark, &pause_benchmark,   &chain_benchmark, &kv_benchmark,
    &ciphertext_benchmark, &storage_benchmark, &scale_benchmark, NULL};

static void print_help(FILE *stream)
{
    fprintf(stream, "Usage: flashstore-bench NAME [options]\n\n%s", options_help);
    for (const benchmark *const *each = benchmarks; *each; each++) {
        fprintf(stream, "\n%s: %s\n", (*each)->name, (*each)->summary);
        fprintf(stream, "  By default %.3g GB on a GPU, or else %.3g GB, and %u runs. Rows:",
                (double)(*each)->gpu_size_bytes / 1e9, (double)(*each)->host_size_bytes / 1e9,
                (*each)->runs);
        for (size_t i = 0; (*each)->rows[i]; i++)
            fprintf(stream, "%s%s", i % 5 ? " " : "\n    ", (*each)->rows[i]);
        fputc('\n', stream);
    }
}

static const benchmark *find_benchmark(const char *name)
{
    for (const benchmark *const *each = benchmarks; *each; each++)
        if (strcmp((*each)->name, name) == 0)
            return *each;
    options_refuse("there is no benchmark", name);
}

int main(int count, char **arguments)
{
    options given = options_parse(count, arguments);
    if (given.help || !given.benchmark) {
        print_help(given.help ? stdout : stderr);
        return given.help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    const benchmark *chosen = find_benchmark(given.benchmark);
    if (given.child && chosen->serve_call) {
        chosen->serve_call();
        return EXIT_SUCCESS;
    }
    options_check_rows(&given, chosen->rows);
    return benchmark_run(chosen, &given);
}
