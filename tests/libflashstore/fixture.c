#include "tests/libflashstore/fixture.h"

#include <errno.h>
#include <glob.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

static bool refuses(fixture *test, flashstore_request *request)
{
    if (atomic_fetch_sub(&test->requests_left, 1) > 0 &&
        !(test->unreachable && strstr(request->name, test->unreachable)))
        return false;
    request->done(request, test->failure, "a planted failure");
    return true;
}

static void put_object(void *context, flashstore_request *request)
{
    fixture *test = context;
    test->puts++;
    if (!refuses(test, request))
        test->real_storage.put(test->real_storage.context, request);
}

static void read_object(void *context, flashstore_request *request)
{
    fixture *test = context;
    test->reads++;
    for (size_t i = 0; i < request->piece_count; i++)
        test->read_bytes += (long)request->pieces[i].size;
    if (!refuses(test, request))
        test->real_storage.read(test->real_storage.context, request);
}

static void list_objects(void *context, flashstore_request *request)
{
    fixture *test = context;
    test->real_storage.list(test->real_storage.context, request);
}

static void remove_object(void *context, flashstore_request *request)
{
    fixture *test = context;
    test->real_storage.remove(test->real_storage.context, request);
}

static flashstore_status read_record(void *context, const char *name, void *record, size_t *size,
                                     uint64_t *version)
{
    fixture *test = context;
    return test->real_authority.read(test->real_authority.context, name, record, size, version);
}

flashstore_status fixture_real_swap(fixture *test, const char *name, uint64_t version,
                                    const void *record, size_t size)
{
    return test->real_authority.swap(test->real_authority.context, name, version, record, size);
}

static flashstore_status swap_record(void *context, const char *name, uint64_t version,
                                     const void *record, size_t size)
{
    fixture *test = context;
    test->swaps++;
    return (test->on_swap ? test->on_swap : fixture_real_swap)(test, name, version, record, size);
}

bool storage_is(const char *name)
{
    const char *chosen = getenv("FLASHSTORE_TEST_STORAGE");
    return strcmp(chosen ? chosen : "files", name) == 0;
}

/* An empty location on the chosen storage, another at each call. */
static void fresh_location(const char *folder, char location[PATH_MAX])
{
    static atomic_int made;
    int number = ++made;
    const char *bucket = getenv("FLASHSTORE_TEST_S3");
    if (storage_is("files") || storage_is("rocksdb")) {
        snprintf(location, PATH_MAX, "%s%s/storage-%d", storage_is("files") ? "" : "rocksdb://",
                 folder, number);
        return;
    }
    require(storage_is("s3") || storage_is("libs3"));
    require(bucket && getenv("AWS_ENDPOINT_URL"));
    snprintf(location, PATH_MAX, "%s%s-%d?timeout=120%s", bucket, strrchr(folder, '/'), number,
             storage_is("s3") ? "" : "&client=libs3");
}

static void open_real_storage(fixture *test)
{
    if (storage_is("files"))
        memcpy(test->location, test->path, sizeof test->location);
    else
        fresh_location(test->folder, test->location);
    assert_ok(flashstore_storage_open(test->location, &test->real_storage));
}

void start_afresh(fixture *test)
{
    flashstore_storage_close(&test->real_storage);
    shell(test, "rm -rf store keys");
    open_real_storage(test);
}

int fixture_setup(void **state)
{
    fixture *test = calloc(1, sizeof *test);
    require(test);
    char *folder = scratch_create("/dev/shm");
    test->folder = folder;
    require(realpath(folder, test->path));
    memcpy(test->keys, test->path, sizeof test->keys);
    size_t length = strlen(test->path);
    snprintf(test->path + length, PATH_MAX - length, "/store");
    snprintf(test->keys + length, PATH_MAX - length, "/keys");
    open_real_storage(test);
    assert_ok(flashstore_authority_open(test->keys, &test->real_authority));
    test->storage = (flashstore_storage){.context = test,
                                         .put = put_object,
                                         .read = read_object,
                                         .list = list_objects,
                                         .remove = remove_object};
    test->authority =
        (flashstore_authority){.context = test, .read = read_record, .swap = swap_record};
    /* The least buffers, so that modest data fills several packs and every slot. */
    test->options = (flashstore_options){.host_buffer_bytes = 64 * MIB,
                                         .threads = 3,
                                         .custom_storage = &test->storage,
                                         .custom_authority = &test->authority};
    test->requests_left = LONG_MAX;
    test->failure = FLASHSTORE_IO;
    *state = test;
    return 0;
}

int fixture_teardown(void **state)
{
    fixture *test = *state;
    flashstore_storage_close(&test->real_storage);
    flashstore_authority_close(&test->real_authority);
    scratch_remove(test->folder);
    free(test);
    return 0;
}

flashstore *open_store(fixture *test)
{
    flashstore *store;
    assert_ok(flashstore_open(test->path, &test->options, &store));
    return store;
}

flashstore_lineage *open_lineage(fixture *test, const char *name)
{
    flashstore *store = open_store(test);
    flashstore_lineage *lineage;
    assert_ok(flashstore_lineage_open(store, name, &lineage));
    flashstore_close(store);
    return lineage;
}

void add_region(flashstore_lineage *lineage, const char *name, void *base, size_t size)
{
    assert_ok(flashstore_region_add(
        lineage, &(flashstore_region){.name = name, .base = base, .size = size}));
}

uint64_t save(flashstore_lineage *lineage)
{
    uint64_t generation = 0;
    assert_ok(flashstore_save(lineage, NULL, &generation));
    return generation;
}

uint64_t save_data(fixture *test, const char *name, void *data, size_t size)
{
    flashstore_lineage *lineage = open_lineage(test, name);
    add_region(lineage, "data", data, size);
    uint64_t generation = save(lineage);
    flashstore_lineage_close(lineage);
    return generation;
}

flashstore_status restore_data(fixture *test, const char *name, uint64_t generation,
                               const void *expected, size_t size)
{
    const uint8_t poison = 0xa5;
    flashstore *store;
    flashstore_status status = flashstore_open(test->path, &test->options, &store);
    if (status != FLASHSTORE_OK)
        return status;
    flashstore_lineage *lineage;
    assert_ok(flashstore_lineage_open(store, name, &lineage));
    uint8_t *data = malloc(size);
    require(data);
    memset(data, poison, size);
    add_region(lineage, "data", data, size);
    status = flashstore_restore(lineage, generation, NULL);
    if (status == FLASHSTORE_OK)
        require(memcmp(data, expected, size) == 0);
    for (size_t i = 0; status != FLASHSTORE_OK && i < size; i++)
        require(data[i] == poison || data[i] == ((const uint8_t *)expected)[i]);
    flashstore_lineage_close(lineage);
    flashstore_close(store);
    free(data);
    return status;
}

void assert_region_holds(flashstore *store, const char *lineage, uint64_t generation,
                         const char *name, const void *expected, size_t size)
{
    flashstore_snapshot *snapshot;
    assert_ok(flashstore_snapshot_open(store, lineage, generation, &snapshot));
    const flashstore_region_info *info = flashstore_snapshot_region_find(snapshot, name);
    require(info && info->size == size);
    uint8_t *data = seeded_bytes(size, 0xdead);
    assert_ok(flashstore_snapshot_read(snapshot, name, 0, data, size));
    require(size == 0 || memcmp(data, expected, size) == 0);
    free(data);
    flashstore_snapshot_close(snapshot);
}

void shell(const fixture *test, const char *format, ...)
{
    char *command, *whole;
    va_list arguments;
    va_start(arguments, format);
    require(vasprintf(&command, format, arguments) > 0);
    va_end(arguments);
    require(asprintf(&whole, "cd '%s' && %s", test->folder, command) > 0);
    require(system(whole) == 0);
    free(whole);
    free(command);
}

file_list *list_files_under(const char *folder, const char *kind)
{
    char pattern[2 * PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/%s/*", folder, kind);
    glob_t found = {0};
    int result = glob(pattern, 0, NULL, &found);
    require(result == 0 || result == GLOB_NOMATCH);
    file_list *list = calloc(1, sizeof *list);
    require(list && found.gl_pathc <= sizeof list->paths / sizeof *list->paths);
    for (; list->count < found.gl_pathc; list->count++)
        snprintf(list->paths[list->count], PATH_MAX, "%s", found.gl_pathv[list->count]);
    globfree(&found);
    return list;
}

file_list *list_files(const fixture *test, const char *kind)
{
    return list_files_under(test->path, kind);
}

typedef struct tally {
    size_t count;
    flashstore_status status;
    sem_t ended;
} tally;

static void count_if_in_a_folder(flashstore_request *request, const char *name, uint64_t size)
{
    (void)size;
    ((tally *)request->owner)->count += strchr(name, '/') && !strstr(name, "notes/done-");
}

static void end_tally(flashstore_request *request, flashstore_status status, const char *message)
{
    (void)message;
    tally *listed = request->owner;
    listed->status = status;
    sem_post(&listed->ended);
}

size_t count_files(const fixture *test, const char *kind)
{
    char prefix[FLASHSTORE_MAX_OBJECT_NAME_BYTES] = "";
    if (strcmp(kind, "*") != 0)
        snprintf(prefix, sizeof prefix, "%s/", kind);
    tally listed = {0};
    require(sem_init(&listed.ended, 0, 0) == 0);
    flashstore_request request = {.struct_size = sizeof request,
                                  .name = prefix,
                                  .found = count_if_in_a_folder,
                                  .done = end_tally,
                                  .owner = &listed};
    test->real_storage.list(test->real_storage.context, &request);
    require(TEMP_FAILURE_RETRY(sem_wait(&listed.ended)) == 0 && listed.status == FLASHSTORE_OK);
    sem_destroy(&listed.ended);
    return listed.count;
}

void flip_bit(const char *path, long offset)
{
    FILE *file = fopen(path, "r+");
    require(file && fseek(file, offset, offset < 0 ? SEEK_END : SEEK_SET) == 0);
    int byte = fgetc(file);
    require(byte != EOF && fseek(file, -1, SEEK_CUR) == 0 && fputc(byte ^ 4, file) != EOF);
    require(fclose(file) == 0);
}

void flip_bit_in(const fixture *test, const char *kind, size_t number, long offset)
{
    file_list *files = list_files(test, kind);
    require(number < files->count);
    flip_bit(files->paths[number], offset);
    free(files);
}
