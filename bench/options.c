#include "options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "units.h"

const char options_help[] =
    "  --json          print JSON in place of a table\n"
    "  --size SIZE     of the state: 64G is 64e9 bytes, 8GiB is 2^33; also M and MiB\n"
    "  --dir DIR       where to write (default: /dev/shm)\n"
    "  --runs N        how many runs each median is taken over\n"
    "  --only ROW,...  these rows alone; `save` stands for every `save-...`\n"
    "  --host          use host memory even if there is a GPU\n"
    "  --disk DIR      checkpoint: a folder on a drive, for the rows `disk-...`\n"
    "  --generations N chain: its length (default: 1000)\n"
    "  --trace FILE    kv: requests to replay, as JSON lines with `hash_ids`\n"
    "  --server NAME   storage: the S3 server to start, seaweedfs (the default) or minio\n";

void options_refuse(const char *problem, const char *word)
{
    fprintf(stderr, "flashstore-bench: %s '%s'; see --help\n", problem, word);
    exit(EXIT_USAGE);
}

static uint64_t parse_size(const char *text)
{
    static const struct {
        const char *suffix;
        double bytes;
    } units[] = {{"", 1},   {"M", 1e6}, {"MB", 1e6}, {"MiB", MIB},
                 {"G", GB}, {"GB", GB}, {"GiB", GIB}};
    char *suffix;
    double number = strtod(text, &suffix);
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        double bytes = number * units[i].bytes;
        if (strcmp(suffix, units[i].suffix) == 0 && bytes >= 8e6 && bytes <= 1e13)
            return (uint64_t)bytes / SIZE_STEP_BYTES * SIZE_STEP_BYTES;
    }
    options_refuse("--size takes a size from 8M to 10000G, not", text);
}

static unsigned parse_count(const char *text, long least, long most, const char *problem)
{
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < least || count > most)
        options_refuse(problem, text);
    return (unsigned)count;
}

options options_parse(int count, char **arguments)
{
    static const struct option known[] = {
        {"size", required_argument, NULL, 's'},
        {"dir", required_argument, NULL, 'd'},
        {"disk", required_argument, NULL, 'D'},
        {"runs", required_argument, NULL, 'r'},
        {"only", required_argument, NULL, 'o'},
        {"generations", required_argument, NULL, 'g'},
        {"server", required_argument, NULL, 'S'},
        {"host", no_argument, NULL, 'H'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {"child", no_argument, NULL, 'c'},
        {"trace", required_argument, NULL, 't'},
        {0},
    };
    options given = {.directory = "/dev/shm", .server = "seaweedfs", .generations = 1000};
    for (int code; (code = getopt_long(count, arguments, ":h", known, NULL)) != -1;) {
        switch (code) {
        case 's':
            given.size_bytes = parse_size(optarg);
            break;
        case 'd':
            given.directory = optarg;
            break;
        case 'D':
            given.disk = optarg;
            break;
        case 'r':
            given.runs =
                parse_count(optarg, 1, MAX_RUNS, "--runs takes a number from 1 to 100, not");
            break;
        case 'o':
            given.only = optarg;
            break;
        case 'g':
            given.generations = parse_count(optarg, 10, 100000,
                                            "--generations takes a number from 10 to 100000, not");
            break;
        case 'S':
            if (strcmp(optarg, "seaweedfs") != 0 && strcmp(optarg, "minio") != 0)
                options_refuse("--server takes seaweedfs or minio, not", optarg);
            given.server = optarg;
            break;
        case 't':
            given.trace = optarg;
            break;
        case 'H':
            given.host = true;
            break;
        case 'j':
            given.json = true;
            break;
        case 'h':
            given.help = true;
            break;
        case 'c':
            given.child = true;
            break;
        case ':':
            options_refuse("a value must follow", arguments[optind - 1]);
        default:
            options_refuse("there is no option", arguments[optind - 1]);
        }
    }
    if (optind + 1 < count)
        options_refuse("one benchmark at a time: unexpected", arguments[optind + 1]);
    given.benchmark = arguments[optind];
    return given;
}

static bool word_selects(const char *word, const char *row)
{
    size_t length = strcspn(word, ",");
    return strncmp(word, row, length) == 0 && (row[length] == '\0' || row[length] == '-');
}

static const char *next_word(const char *word)
{
    const char *comma = strchr(word, ',');
    return comma ? comma + 1 : NULL;
}

void options_check_rows(const options *given, const char *const *rows)
{
    for (const char *word = given->only; word; word = next_word(word)) {
        const char *const *row = rows;
        while (*row && !word_selects(word, *row))
            row++;
        if (!*row)
            options_refuse("--only names an unknown row at", word);
    }
}

bool options_select(const options *given, const char *row)
{
    for (const char *word = given->only; word; word = next_word(word))
        if (word_selects(word, row))
            return true;
    return !given->only;
}
