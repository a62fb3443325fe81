/* Usage: vault_driver URL [OPTION VALUE]...
 *
 * Lets Python drive the authority, and a store on it. It answers its opening, and each line of its
 * input, with a line: the status, a tab, and the result or the message. The option `attest` names a
 * file that the callback reads. */
#include <flashstore/sys/vault.h>

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/array.h"
#include "tests/harness/harness.h"

enum {
    THREADS = 4,
    RAISES = 5
};

static flashstore_authority authority = {.struct_size = sizeof authority};
static flashstore *store;
static flashstore_lineage *lineage;
static flashstore_checkpoint *checkpoint;
static uint8_t record[FLASHSTORE_MAX_RECORD_BYTES + 1], region[8 << 20];
static char *words[4], result[2 * sizeof record + 32];
static uint64_t changes;

static flashstore_status attest(void *path, char *jwt, size_t room)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return flashstore_fail(FLASHSTORE_NOT_FOUND, "the verifier is away");
    jwt[fread(jwt, 1, room - 1, file)] = '\0';
    fclose(file);
    return FLASHSTORE_OK;
}

/* read NAME gives the version, and the record in hexadecimal. */
static flashstore_status read_record(void)
{
    size_t size;
    uint64_t version;
    TRY(authority.read(authority.context, words[1], record, &size, &version));
    char *end = result + snprintf(result, 32, "%" PRIu64 " ", version);
    for (size_t i = 0; i < size; i++)
        end += snprintf(end, 3, "%02x", record[i]);
    return FLASHSTORE_OK;
}

/* swap NAME VERSION HEXADECIMAL */
static flashstore_status swap_record(void)
{
    size_t size = strlen(words[3]) / 2;
    for (size_t i = 0; i < size; i++)
        record[i] = (uint8_t)strtol((char[]){words[3][2 * i], words[3][2 * i + 1], 0}, NULL, 16);
    return authority.swap(authority.context, words[1], strtoull(words[2], NULL, 10), record, size);
}

static void *raise_counter(void *unused)
{
    uint8_t *bytes = malloc(FLASHSTORE_MAX_RECORD_BYTES);
    require(bytes);
    for (int raised = 0; raised < RAISES;) {
        size_t size;
        uint64_t version;
        assert_ok(authority.read(authority.context, words[1], bytes, &size, &version));
        bytes[0]++;
        flashstore_status status = authority.swap(authority.context, words[1], version, bytes, 1);
        require(status == FLASHSTORE_OK || status == FLASHSTORE_CONFLICT);
        raised += status == FLASHSTORE_OK;
    }
    free(bytes);
    return unused;
}

/* count NAME adds 20 to a record of one byte, from several threads. */
static flashstore_status count(void)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, raise_counter, NULL) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return FLASHSTORE_OK;
}

/* fork NAME gives the status of a read in a child, which then closes the authority. */
static flashstore_status read_in_child(void)
{
    pid_t child = fork();
    if (child == 0) {
        flashstore_status status = read_record();
        flashstore_authority_close(&authority);
        _exit((int)status);
    }
    int outcome;
    require(waitpid(child, &outcome, 0) == child && WIFEXITED(outcome));
    snprintf(result, sizeof result, "%s",
             flashstore_status_name((flashstore_status)WEXITSTATUS(outcome)));
    return FLASHSTORE_OK;
}

/* open STORE STAGING_BYTES */
static flashstore_status open_store(void)
{
    flashstore_options options = {.struct_size = sizeof options,
                                  .custom_authority = &authority,
                                  .staging_bytes = strtoull(words[2], NULL, 10)};
    TRY(flashstore_open(words[1], &options, &store));
    TRY(flashstore_lineage_open(store, "model", &lineage));
    return flashstore_region_add(
        lineage, &(flashstore_region){.name = "state", .base = region, .size = sizeof region});
}

static void change_region(void)
{
    seeded_fill(region, sizeof region, ++changes);
}

static flashstore_status save(void)
{
    change_region();
    return flashstore_save(lineage, NULL, NULL);
}

static flashstore_status begin(void)
{
    change_region();
    TRY(flashstore_checkpoint_begin(lineage, NULL, &checkpoint));
    while (!flashstore_checkpoint_ready(checkpoint))
        usleep(1000);
    return FLASHSTORE_OK;
}

static flashstore_status cut(void)
{
    change_region();
    return flashstore_checkpoint_cut(checkpoint, NULL);
}

static flashstore_status commit(void)
{
    return flashstore_checkpoint_commit(checkpoint, NULL);
}

static flashstore_status obey(char *line)
{
    static const struct {
        const char *name;
        flashstore_status (*run)(void);
    } orders[] = {{"read", read_record},   {"swap", swap_record}, {"count", count},
                  {"fork", read_in_child}, {"open", open_store},  {"save", save},
                  {"begin", begin},        {"cut", cut},          {"commit", commit}};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = strsep(&line, "\t\n");
    *result = '\0';
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (words[0] && strcmp(words[0], orders[i].name) == 0)
            return orders[i].run();
    return flashstore_fail(FLASHSTORE_INVALID, "there is no such order");
}

static void answer(flashstore_status status)
{
    printf("%s\t%s\n", flashstore_status_name(status),
           status == FLASHSTORE_OK ? result : flashstore_error_message());
    fflush(stdout);
}

static char *option(char **arguments, const char *name)
{
    for (; *arguments; arguments += 2)
        if (strcmp(*arguments, name) == 0)
            return arguments[1];
    return NULL;
}

int main(int argument_count, char **arguments)
{
    require(argument_count >= 2 && argument_count % 2 == 0);
    char **pairs = arguments + 2;
    flashstore_vault_options options = {.address = option(pairs, "address"),
                                        .namespace_path = option(pairs, "namespace_path"),
                                        .ca_file = option(pairs, "ca_file"),
                                        .role = option(pairs, "role"),
                                        .auth_mount = option(pairs, "auth_mount"),
                                        .token = option(pairs, "token"),
                                        .jwt_file = option(pairs, "jwt_file"),
                                        .jwt_command = option(pairs, "jwt_command"),
                                        .attest = option(pairs, "attest") ? attest : NULL,
                                        .context = option(pairs, "attest")};
    flashstore_status opened = flashstore_vault_open(arguments[1], &options, &authority);
    answer(opened);
    char *line = NULL;
    for (size_t room = 0; opened == FLASHSTORE_OK && getline(&line, &room, stdin) > 0;)
        answer(obey(line));
    free(line);
    flashstore_lineage_close(lineage);
    flashstore_close(store);
    flashstore_authority_close(&authority);
    return 0;
}
