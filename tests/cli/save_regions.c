/* Saves a snapshot as a program would, for the command line to read:
 *
 *     save_regions STORE LINEAGE [host|blob|ciphertext NAME FILE]...
 *
 * A file of ciphertext has a key and an IV mask, and then messages, each after a header. */
#include <flashstore/flashstore.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void check(flashstore_status status)
{
    if (status == FLASHSTORE_OK)
        return;
    fprintf(stderr, "%s\n", flashstore_error_message());
    exit(EXIT_FAILURE);
}

typedef struct message_header {
    uint32_t kind;
    uint32_t size;
    uint8_t iv[12];
    uint8_t tag[16];
} message_header;

static struct {
    flashstore_key_bundle keys;
    flashstore_message messages[64];
    size_t count;
} ready;

static flashstore_status deliver_all(void *context, flashstore_ciphertext_request *request)
{
    (void)context;
    return request->deliver(request, ready.messages, ready.count, &ready.keys, 1);
}

/* Returns the size of their region. */
static uint64_t take_messages(const uint8_t *bytes, const uint8_t *end)
{
    memcpy(ready.keys.key, bytes, sizeof ready.keys.key);
    memcpy(ready.keys.iv_mask, bytes += sizeof ready.keys.key, sizeof ready.keys.iv_mask);
    uint64_t offset = 0;
    message_header header;
    for (bytes += sizeof ready.keys.iv_mask; bytes < end; bytes += sizeof header + header.size) {
        memcpy(&header, bytes, sizeof header);
        flashstore_message *message = &ready.messages[ready.count++];
        *message =
            (flashstore_message){offset, header.size, bytes + sizeof header, .kind = header.kind};
        memcpy(message->iv, header.iv, sizeof header.iv);
        memcpy(message->tag, header.tag, sizeof header.tag);
        offset += header.size;
    }
    return offset;
}

static void add(flashstore_lineage *lineage, const char *kind, const char *name, const char *path)
{
    int file = open(path, O_RDONLY);
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    size_t size = (size_t)status.st_size;
    void *bytes = mmap(NULL, size + 1, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (strcmp(kind, "blob") == 0)
        check(flashstore_blob_set(lineage, name, bytes, size));
    else if (strcmp(kind, "ciphertext") == 0)
        check(flashstore_region_add(
            lineage, &(flashstore_region){.name = name,
                                          .size = take_messages(bytes, (uint8_t *)bytes + size),
                                          .ciphertext_source = &(flashstore_ciphertext_source){
                                              .read = deliver_all}}));
    else
        check(flashstore_region_add(
            lineage, &(flashstore_region){.name = name, .base = bytes, .size = size}));
}

int main(int count, char **arguments)
{
    if (count < 3 || count % 3 != 0)
        return EXIT_FAILURE;
    flashstore *store;
    flashstore_lineage *lineage;
    check(flashstore_open(arguments[1], NULL, &store));
    check(flashstore_lineage_open(store, arguments[2], &lineage));
    for (int i = 3; i < count; i += 3)
        add(lineage, arguments[i], arguments[i + 1], arguments[i + 2]);
    check(flashstore_save(lineage, NULL, NULL));
    flashstore_lineage_close(lineage);
    flashstore_close(store);
    return EXIT_SUCCESS;
}
