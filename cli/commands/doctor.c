#include "commands/command.h"

#include "output/document.h"
#include "output/text.h"
#include "process/process.h"

#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>

enum {
    MIN_COMPUTE_CAPABILITY = 80
};

static const char *confidential_mode_name(flashstore_confidential_mode mode)
{
    if (mode == FLASHSTORE_CONFIDENTIAL_ON)
        return "on";
    if (mode == FLASHSTORE_CONFIDENTIAL_DEBUG)
        return "debug";
    return mode == FLASHSTORE_CONFIDENTIAL_OFF ? "off" : "unknown";
}

static rlim_t limit_of(__rlimit_resource_t resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

static json_t *describe_limit(__rlimit_resource_t resource)
{
    rlim_t limit = limit_of(resource);
    return limit > INT64_MAX ? json_null() : json_integer((json_int_t)limit);
}

static void set_words(json_t *object, const char *key, const char *words)
{
    json_t *array = document_set_array(object, key);
    while (*(words += strspn(words, " "))) {
        size_t length = strcspn(words, " ");
        json_array_append_new(array, json_stringn(words, length));
        words += length;
    }
}

/* If a GPU cannot be described, that is reported as its problem, and the other GPUs are still
 * shown. */
static void describe_gpu(json_t *item, uint32_t number)
{
    flashstore_gpu_info gpu = {.struct_size = sizeof gpu};
    document_set_count(item, "number", number);
    if (flashstore_describe_gpu(number, &gpu) != FLASHSTORE_OK) {
        document_set_text(item, "problem", flashstore_error_message());
        return;
    }
    document_set_text(item, "name", gpu.name);
    document_set_count(item, "memory_bytes", gpu.memory_bytes);
    document_set_count(item, "compute_capability", gpu.compute_capability);
    document_set_count(item, "multiprocessors", gpu.multiprocessors);
    document_set_count(item, "driver_cuda_version", gpu.driver_cuda_version);
}

static json_t *describe(const flashstore_system_info *system, const process_problems *lacks,
                        const char *authority)
{
    json_t *document = document_success();
    document_set_text(document, "version", flashstore_version());
    json_object_set_new(document, "cuda_built", json_boolean(system->cuda_built));
    json_t *gpus = document_set_array(document, "gpus");
    for (uint32_t number = 0; number < system->gpu_count; number++)
        describe_gpu(document_append(gpus), number);
    document_set_text(document, "gpu_problem", *system->gpu_problem ? system->gpu_problem : NULL);
    document_set_text(document, "confidential_mode",
                      confidential_mode_name(system->confidential_mode));
    document_set_text(document, "confidential_problem",
                      *system->confidential_problem ? system->confidential_problem : NULL);
    json_object_set_new(document, "io_uring", json_boolean(!*system->io_uring_problem));
    document_set_text(document, "io_uring_problem",
                      *system->io_uring_problem ? system->io_uring_problem : NULL);
    document_set_text(document, "blake3", system->host_hash);
    document_set_count(document, "threads", system->threads);
    set_words(document, "storage_backends", system->storage_backends);
    set_words(document, "authority_backends", system->authority_backends);
    document_set_text(document, "authority", authority);
    document_set_text(document, "authority_problem",
                      *system->authority_problem ? system->authority_problem : NULL);
    json_object_set_new(document, "locked_memory_limit_bytes", describe_limit(RLIMIT_MEMLOCK));
    json_object_set_new(document, "open_files_limit", describe_limit(RLIMIT_NOFILE));
    document_set_text(document, "run_problem", *lacks->checkpoints ? lacks->checkpoints : NULL);
    document_set_text(document, "run_gpu_problem", *lacks->gpus ? lacks->gpus : NULL);
    return document;
}

static void print_gpu(uint32_t number)
{
    flashstore_gpu_info gpu = {.struct_size = sizeof gpu};
    if (flashstore_describe_gpu(number, &gpu) != FLASHSTORE_OK) {
        text_line("GPU %" PRIu32 ":              %s", number, flashstore_error_message());
        return;
    }
    text_line("GPU %" PRIu32 ":              %s, %s, sm_%" PRIu32 "%s, driver for CUDA %" PRIu32
              ".%" PRIu32,
              number, gpu.name, size_text(gpu.memory_bytes).text, gpu.compute_capability,
              gpu.compute_capability < MIN_COMPUTE_CAPABILITY ? " (too old: needs sm_80)" : "",
              gpu.driver_cuda_version / 1000, gpu.driver_cuda_version % 1000 / 10);
}

static void print(const flashstore_system_info *system, const process_problems *lacks,
                  const char *authority)
{
    text_line("Version:            %s", flashstore_version());
    text_line("CUDA:               %s", system->cuda_built ? "built in" : "not built in");
    if (system->gpu_count == 0)
        text_line("GPUs:               none (%s)", system->gpu_problem);
    for (uint32_t number = 0; number < system->gpu_count; number++)
        print_gpu(number);
    text_line("Confidential mode:  %s%s%s", confidential_mode_name(system->confidential_mode),
              *system->confidential_problem ? ": " : "", system->confidential_problem);
    if (*system->io_uring_problem)
        text_line("io_uring:           unavailable, so threads do its work (%s)",
                  system->io_uring_problem);
    else
        text_line("io_uring:           available");
    text_line("BLAKE3 on the CPU:  %s, %s", system->host_hash,
              count_text(system->threads, "thread").text);
    text_line("Storage backends:   %s", system->storage_backends);
    text_line("Authority backends: %s", system->authority_backends);
    text_line("Authority:          %s%s%s", authority ? authority : "none",
              *system->authority_problem ? ": " : "", system->authority_problem);
    rlim_t locked_bytes = limit_of(RLIMIT_MEMLOCK);
    text_line("Locked memory:      %s (ulimit -l)",
              locked_bytes == RLIM_INFINITY ? "unlimited" : size_text(locked_bytes).text);
    text_line("Open files:         %" PRIu64 " (ulimit -n)", (uint64_t)limit_of(RLIMIT_NOFILE));
    text_line("run, checkpoints:   %s%s", *lacks->checkpoints ? "unavailable: " : "available",
              lacks->checkpoints);
    text_line("run, GPU state:     %s%s", *lacks->gpus ? "unavailable: " : "available",
              lacks->gpus);
}

static flashstore_status run(cli_invocation *invocation)
{
    flashstore_system_info system = {.struct_size = sizeof system};
    TRY(flashstore_describe_system_with(invocation->store_options.authority, &system));
    const char *authority = *system.default_authority ? system.default_authority : NULL;
    process_problems lacks;
    process_examine_machine(&lacks);
    if (invocation->json)
        invocation->document = describe(&system, &lacks, authority);
    else
        print(&system, &lacks, authority);
    if (invocation->store_options.require_confidential && *system.confidential_problem)
        return flashstore_fail(FLASHSTORE_GPU, "the GPUs' confidential mode is required, but %s",
                               system.confidential_problem);
    return FLASHSTORE_OK;
}

const cli_command doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "show what this machine can do",
    .description =
        "Shows the GPUs and their confidential mode, whether io_uring works, the BLAKE3 in\n"
        "use, the backends built in, the authority and whether its secret is usable, the limits\n"
        "on locked memory and open files, and what run lacks to save a program.",
    .run = run,
};
