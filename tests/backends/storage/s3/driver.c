/* Usage: s3_driver URL [CREDENTIALS_FILE]
 *
 * Lets Python drive the S3 storage. It answers its opening, and each line of its input, with a
 * line: the status, and the result or the message. With a file, a refresh callback reads from it an
 * id, a secret, a token and an expiry time. */
#include <flashstore/sys/s3.h>

#include <inttypes.h>
#include <locale.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/storage/s3/signature.h"
#include "support/array.h"
#include "support/cancel.h"
#include "tests/backends/storage/blocking.h"

enum {
    MAX_WORDS = 4096
};

static flashstore_storage storage = {.struct_size = sizeof storage};
static char *words[MAX_WORDS];
static size_t word_count;
static unsigned refreshes;

static flashstore_status refresh(void *path, flashstore_s3_credentials *credentials)
{
    refreshes++;
    require(credentials->struct_size == sizeof *credentials && !*credentials->access_key_id);
    FILE *file = fopen(path, "re");
    if (!file)
        return flashstore_fail(FLASHSTORE_NOT_FOUND, "the vault is sealed");
    require(fscanf(file, "%255s %255s %16383s %" SCNd64, credentials->access_key_id,
                   credentials->secret_access_key, credentials->session_token,
                   &credentials->expires_at) == 4);
    fclose(file);
    return FLASHSTORE_OK;
}

static uint64_t number(size_t word)
{
    return strtoull(words[word], NULL, 10);
}

/* put|read NAME FILE [OFFSET SIZE]...: the file holds the pieces, one after another. */
static flashstore_status move_pieces(bool putting)
{
    static flashstore_piece pieces[MAX_WORDS / 2];
    size_t count = (word_count - 3) / 2;
    FILE *file = fopen(words[2], putting ? "re" : "we");
    require(file);
    for (size_t i = 0; i < count; i++) {
        size_t size = number(4 + 2 * i);
        pieces[i] = (flashstore_piece){number(3 + 2 * i), calloc(size ? size : 1, 1), size};
        require(!putting || fread(pieces[i].data, 1, size, file) == size);
    }
    flashstore_status status =
        (putting ? put_pieces : read_pieces)(&storage, words[1], pieces, count);
    for (size_t i = 0; i < count; i++) {
        require(putting || fwrite(pieces[i].data, 1, pieces[i].size, file) == pieces[i].size);
        free(pieces[i].data);
    }
    require(fclose(file) == 0);
    return status;
}

/* zeros NAME SIZE: puts an object from a mapping that takes no memory. */
static flashstore_status put_zeros(size_t size)
{
    void *zeros = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(zeros != MAP_FAILED);
    flashstore_status status =
        put_pieces(&storage, words[1], &(flashstore_piece){0, zeros, size}, 1);
    munmap(zeros, size);
    return status;
}

typedef struct member {
    flashstore_request request;
    char name[64];
    sem_t *ended;
    flashstore_status status;
} member;

static void end_member(flashstore_request *request, flashstore_status status, const char *message)
{
    (void)message;
    member *self = request->owner;
    self->status = status;
    sem_post(self->ended);
}

typedef struct group {
    member *members;
    size_t count;
    sem_t ended;
    bool cancelled;
    char bytes[3];
    flashstore_piece pieces[3];
} group;

static group groups[8];
static size_t group_count;

/* start VERB COUNT: starts that many requests as a group, and gives its number. A put is empty, and
 * a read has three ranges. */
static size_t start_group(const char *verb, size_t count)
{
    require(group_count < COUNT_OF(groups));
    group *self = &groups[group_count];
    *self = (group){.members = calloc(count, sizeof *self->members), .count = count};
    require(self->members);
    sem_init(&self->ended, 0, 0);
    bool reads = strcmp(verb, "read") == 0;
    for (size_t i = 0; i < COUNT_OF(self->pieces); i++)
        self->pieces[i] = (flashstore_piece){i << 20, &self->bytes[i], 1};
    for (member *each = self->members; each < self->members + count; each++) {
        snprintf(each->name, sizeof each->name, "crowd/%td", each - self->members);
        each->ended = &self->ended;
        each->request = (flashstore_request){.struct_size = sizeof each->request,
                                             .name = each->name,
                                             .pieces = self->pieces,
                                             .piece_count = reads ? COUNT_OF(self->pieces) : 0,
                                             .done = end_member,
                                             .owner = each,
                                             .cancelled = &self->cancelled};
        void (*operation)(void *, flashstore_request *) = reads ? storage.read : storage.put;
        if (strcmp(verb, "list") == 0)
            operation = storage.list;
        if (strcmp(verb, "remove") == 0)
            operation = storage.remove;
        operation(storage.context, &each->request);
    }
    return group_count++;
}

/* wait GROUP: gives how many succeeded.
 * crowd COUNT: starts that many puts, and waits for them. */
static size_t end_group(group *self, flashstore_status status)
{
    for (size_t i = 0; i < self->count; i++)
        require(sem_wait(&self->ended) == 0);
    size_t matching = 0;
    for (size_t i = 0; i < self->count; i++)
        matching += self->members[i].status == status;
    free(self->members);
    return matching;
}

/* cancel GROUP: gives how many ended as cancelled. */
static size_t cancel_group(group *self)
{
    cancel_flag_set(&self->cancelled);
    return end_group(self, FLASHSTORE_CANCELLED);
}

/* fork: gives the status of a request in a child, which then closes the storage. */
static size_t use_in_child(void)
{
    pid_t child = fork();
    if (child == 0) {
        flashstore_status status = remove_object(&storage, "object");
        flashstore_storage_close(&storage);
        _exit((int)status);
    }
    int outcome;
    require(waitpid(child, &outcome, 0) == child && WIFEXITED(outcome));
    return (size_t)WEXITSTATUS(outcome);
}

/* sign METHOD HOST PATH QUERY REGION TIME ID SECRET TOKEN */
static flashstore_status sign(char *result, size_t room)
{
    static flashstore_s3_credentials keys;
    static signature_headers headers;
    snprintf(keys.access_key_id, sizeof keys.access_key_id, "%s", words[7]);
    snprintf(keys.secret_access_key, sizeof keys.secret_access_key, "%s", words[8]);
    snprintf(keys.session_token, sizeof keys.session_token, "%s", words[9]);
    signed_request request = {words[1], words[2],           words[3], words[4],
                              words[5], (int64_t)number(6), NULL,     false};
    TRY(signature_make(&request, &keys, &headers));
    snprintf(result, room, "%s", headers.authorization);
    return FLASHSTORE_OK;
}

static bool is(const char *command)
{
    return strcmp(words[0], command) == 0;
}

static flashstore_status obey(char *result, size_t room)
{
    size_t count = refreshes;
    if (is("put") || is("read"))
        return move_pieces(is("put"));
    if (is("zeros"))
        return put_zeros(number(2));
    if (is("remove"))
        return remove_object(&storage, words[1]);
    if (is("sign"))
        return sign(result, room);
    if (is("list"))
        TRY(count_objects(&storage, words[1], &count));
    else if (is("crowd"))
        count = end_group(&groups[start_group("put", number(1))], FLASHSTORE_OK);
    else if (is("start"))
        count = start_group(words[1], number(2));
    else if (is("wait"))
        count = end_group(&groups[number(1)], FLASHSTORE_OK);
    else if (is("cancel"))
        count = cancel_group(&groups[number(1)]);
    else if (is("fork"))
        count = use_in_child();
    else
        require(is("refreshes"));
    snprintf(result, room, "%zu", count);
    return FLASHSTORE_OK;
}

static void answer(flashstore_status status, const char *result)
{
    printf("%s\t%s\n", flashstore_status_name(status),
           status == FLASHSTORE_OK ? result : flashstore_error_message());
    fflush(stdout);
}

int main(int count, char **arguments)
{
    require(count >= 2);
    setlocale(LC_ALL, "");
    flashstore_s3_options options = {.refresh = refresh, .context = arguments[2]};
    answer(flashstore_s3_open(arguments[1], count > 2 ? &options : NULL, &storage), "");
    static char line[1 << 16], result[1024];
    while (fgets(line, sizeof line, stdin)) {
        char *rest = line;
        *strchrnul(line, '\n') = *result = '\0';
        for (word_count = 0; rest && word_count < COUNT_OF(words);)
            words[word_count++] = strsep(&rest, "\t");
        answer(obey(result, sizeof result), result);
    }
    flashstore_storage_close(&storage);
    return 0;
}
