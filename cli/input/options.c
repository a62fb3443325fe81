#include "input/options.h"

#include "input/numbers.h"

#include <string.h>

enum {
    MIN_PAGE_BYTES = 4 << 10,
    MAX_PAGE_BYTES = 2 << 20,
    MIN_MEMORY_BYTES = 64 << 20,
    MAX_THREADS = 1024
};

const option_description options[OPTION_COUNT] = {
    [OPTION_PAGE_SIZE] = {"page-size",
                          "SIZE",
                          "a power of two from 4KiB to 2MiB (default: 64KiB)",
                          {&init_command}},
    [OPTION_FORCE] = {"force",
                      NULL,
                      "go on where it would refuse, as described above",
                      {&restore_command, &export_command, &repair_command, &key_export_command,
                       &key_takeover_command, &key_move_command}},
    [OPTION_SELECT] = {"select",
                       "PATH",
                       "the part of the state, such as app/model, or / for all",
                       {&export_command}},
    [OPTION_EVERY] = {"every", "TIME", "checkpoint after each 90s, 10m, 1h, ...", {&run_command}},
    [OPTION_RESUME] = {"resume",
                       NULL,
                       "go on from the newest snapshot, if there is one",
                       {&run_command}},
    [OPTION_KEEP] = {"keep",
                     "N",
                     "forget all but the lineage's last N snapshots",
                     {&forget_command, &save_command, &commit_command, &copy_command,
                      &run_command}},
    [OPTION_KEEP_WITHIN] = {"keep-within",
                            "TIME",
                            "forget all but those younger than 90m, 12h, 7d, ...",
                            {&forget_command, &save_command, &commit_command, &copy_command,
                             &run_command}},
    [OPTION_LABEL] = {"label",
                      "NAME=VALUE",
                      "label the snapshot; may be repeated",
                      {&save_command}},
    [OPTION_PIN] = {"pin", NULL, "keep the snapshot until it is unpinned", {&save_command}},
    [OPTION_NOW] = {"now",
                    NULL,
                    "no grace period: saves that are under way start again",
                    {&gc_command}},
    [OPTION_GRACE] = {"grace",
                      "TIME",
                      "how long a save may take undisturbed (default: 1d)",
                      {&gc_command}},
    [OPTION_RANK] = {"rank",
                     "R[/N]",
                     "a group's rank R, from 0, of N",
                     {&save_command, &restore_command, &list_command, &diff_command}},
    [OPTION_PART] = {"part",
                     "FILE",
                     "with --rank R/N: write a part for commit to FILE",
                     {&save_command}},
    [OPTION_COMPRESS] = {"compress",
                         NULL,
                         "compress the floats of safetensors files, losslessly",
                         {&save_command}},
    [OPTION_DELTAS] = {"deltas",
                       NULL,
                       "store only what changed within a page, if that is little",
                       {&save_command}},
    [OPTION_FOLLOW] = {"follow",
                       NULL,
                       "go on copying new snapshots, until it is stopped",
                       {&copy_command}},
    [OPTION_TO_AUTHORITY] = {"to-authority",
                             "DIR",
                             "TO's authority (default: FROM's)",
                             {&copy_command}},
    [OPTION_TO_KNOWN_AS] = {"to-known-as",
                            "STORE",
                            "where TO was made, if it has moved",
                            {&copy_command}},
    [OPTION_JSON] = {"json", NULL, "print the result, or the error, as JSON", {NULL}},
    [OPTION_AUTHORITY] = {"authority",
                          "DIR",
                          "where keys are kept: a folder, secret:///PATH, secret://VARIABLE or "
                          "vault://MOUNT/PATH (default: "
                          "$FLASHSTORE_AUTHORITY, else "
                          "~/.local/state/flashstore)",
                          {NULL}},
    [OPTION_KNOWN_AS] = {"known-as", "STORE", "where the store was made, if it has moved", {NULL}},
    [OPTION_THREADS] = {"threads", "N", "threads that hash and seal (default: one a core)", {NULL}},
    [OPTION_MEMORY] = {"memory",
                       "SIZE",
                       "most memory for buffers, from 64MiB (default: 512MiB, on S3 up to 2GiB)",
                       {NULL}},
    [OPTION_REQUIRE_CONFIDENTIAL] = {"require-confidential",
                                     NULL,
                                     "refuse to run unless the GPUs are in confidential mode",
                                     {NULL}},
    [OPTION_HELP] = {"help", NULL, "show this help", {NULL}},
    [OPTION_VERSION] = {"version", NULL, "show the version", {NULL}},
};

bool option_applies(option_id id, const cli_command *command)
{
    for (const cli_command *const *each = options[id].only_for; *each; each++)
        if (*each == command)
            return true;
    return !options[id].only_for[0];
}

static flashstore_status set_page_size(const char *value, flashstore_options *store_options)
{
    uint64_t bytes;
    if (!parse_size(value, &bytes) || bytes < MIN_PAGE_BYTES || bytes > MAX_PAGE_BYTES ||
        (bytes & (bytes - 1)) != 0)
        return FAIL_USAGE("--page-size takes a power of two from 4KiB to 2MiB, such as 64k, "
                          "not \"%s\"",
                          value);
    store_options->page_bytes = (uint32_t)bytes;
    return FLASHSTORE_OK;
}

static flashstore_status set_threads(const char *value, flashstore_options *store_options)
{
    uint64_t count;
    if (!parse_count(value, &count) || count < 1 || count > MAX_THREADS)
        return FAIL_USAGE("--threads takes a number from 1 to %d, not \"%s\"", MAX_THREADS, value);
    store_options->threads = (uint32_t)count;
    return FLASHSTORE_OK;
}

static flashstore_status set_memory(const char *value, flashstore_options *store_options)
{
    uint64_t bytes;
    if (!parse_size(value, &bytes) || bytes < MIN_MEMORY_BYTES)
        return FAIL_USAGE("--memory takes a size of 64MiB or more, such as 1.5G, not \"%s\"",
                          value);
    store_options->host_buffer_bytes = bytes;
    return FLASHSTORE_OK;
}

static flashstore_status set_seconds(option_id id, const char *value, uint64_t *seconds)
{
    if (!parse_duration(value, seconds) || *seconds == 0)
        return FAIL_USAGE(
            "--%s takes a time with its unit, such as 90s, 30m, 12h, 7d or 2w, not \"%s\"",
            options[id].name, value);
    return FLASHSTORE_OK;
}

static flashstore_status set_rank(const char *value, chosen_rank *rank)
{
    char first[24];
    const char *slash = strchrnul(value, '/');
    snprintf(first, sizeof first, "%.*s", (int)(slash - value), value);
    uint64_t number, count = FLASHSTORE_MAX_RANKS;
    if (!parse_count(first, &number) || (*slash && !parse_count(slash + 1, &count)) ||
        number >= count || count > FLASHSTORE_MAX_RANKS)
        return FAIL_USAGE(
            "--rank takes a rank, from 0, and maybe the group's size, as in 3/4, not \"%s\"",
            value);
    *rank = (chosen_rank){true, (uint32_t)number, *slash ? (uint32_t)count : 0};
    return FLASHSTORE_OK;
}

flashstore_status option_apply(option_id id, const char *value, cli_invocation *invocation)
{
    /* An unset shell variable must not quietly select the default. */
    if (options[id].value && !*value)
        return FAIL_USAGE("the value of --%s is empty", options[id].name);

    switch (id) {
    case OPTION_PAGE_SIZE:
        return set_page_size(value, &invocation->store_options);
    case OPTION_THREADS:
        return set_threads(value, &invocation->store_options);
    case OPTION_MEMORY:
        return set_memory(value, &invocation->store_options);
    case OPTION_KEEP:
        invocation->has_retention = true;
        if (!parse_count(value, &invocation->retention.keep_last))
            return FAIL_USAGE("--keep takes a number of snapshots, not \"%s\"", value);
        break;
    case OPTION_KEEP_WITHIN:
        invocation->has_retention = true;
        return set_seconds(id, value, &invocation->retention.keep_seconds);
    case OPTION_LABEL:
        return typed_labels_add(&invocation->labels, value, false);
    case OPTION_PIN:
        invocation->pins = true;
        break;
    case OPTION_EVERY:
        return set_seconds(id, value, &invocation->every_seconds);
    case OPTION_RESUME:
        invocation->resumes = true;
        break;
    case OPTION_GRACE:
        return set_seconds(id, value, &invocation->gc_options.grace_seconds);
    case OPTION_RANK:
        return set_rank(value, &invocation->rank);
    case OPTION_SELECT:
        invocation->selection = value;
        break;
    case OPTION_PART:
        invocation->part_path = value;
        break;
    case OPTION_COMPRESS:
        invocation->encoding.compress = true;
        break;
    case OPTION_DELTAS:
        invocation->encoding.deltas = true;
        break;
    case OPTION_FOLLOW:
        invocation->follows = true;
        break;
    case OPTION_TO_AUTHORITY:
        invocation->target_authority = value;
        break;
    case OPTION_TO_KNOWN_AS:
        invocation->target_known_as = value;
        break;
    case OPTION_NOW:
        invocation->gc_options.now = true;
        break;
    case OPTION_AUTHORITY:
        invocation->store_options.authority = value;
        break;
    case OPTION_KNOWN_AS:
        invocation->store_options.known_as = value;
        break;
    case OPTION_FORCE:
        invocation->force = true;
        break;
    case OPTION_JSON:
        invocation->json = true;
        break;
    case OPTION_REQUIRE_CONFIDENTIAL:
        invocation->store_options.require_confidential = true;
        break;
    case OPTION_HELP:
        invocation->wants_help = true;
        break;
    case OPTION_VERSION:
        invocation->wants_version = true;
        break;
    case OPTION_COUNT:
        break;
    }
    return FLASHSTORE_OK;
}
