#include "process/image/open_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "process/image/entries.h"
#include "process/image/lists.h"

#define FILES_NAME "files.img"

/* Of CRIU's fdinfo.proto, regfile.proto and sk-inet.proto. */
enum {
    ENTRY_FILE = 3,
    ENTRY_SOCKET = 4,
    FILE_FLAGS = 2,
    FILE_NAME = 6,
    FILE_SIZE = 8,
    FILE_LEAST_SIZE = 4, /* ours: CRIU has no field of this number, and passes over it */
    SOCKET_FAMILY = 3,
    SOCKET_PROTOCOL = 5,
    SOCKET_STATE = 6,
    SOCKET_PORT = 7,
    SOCKET_PEER_PORT = 8,
    SOCKET_ADDRESS = 11 /* repeated, for each 32 bits */
};

enum {
    PORT_WAIT_MS = 5000,
    POLL_MS = 20
};

/* CRIU's table of open files, in an image. */
typedef struct file_table {
    image_file files;
    int folder;
    const shared_staging *staging; /* for redirect() */
} file_table;

typedef struct connection {
    byte_range socket;
    uint64_t port;
    uint64_t peer_port;
} connection;

static flashstore_status prepare_file(byte_range file)
{
    entry_field size = entry_find(file, FILE_SIZE);
    if (size.tag && (entry_find(file, FILE_FLAGS).number & O_ACCMODE) == O_WRONLY)
        *size.tag = FILE_LEAST_SIZE << 3;

    byte_range name = entry_find(file, FILE_NAME).bytes;
    size_t length = (size_t)(name.end - name.start);
    const char *link =
        length ? memmem(name.start, length, "/" CRIU_LINK, strlen("/" CRIU_LINK)) : NULL;
    int folder_length = link ? (int)(link - (const char *)name.start) : 0;
    if (link && (folder_length != strlen(SHARED_FOLDER) ||
                 memcmp(name.start, SHARED_FOLDER, strlen(SHARED_FOLDER)) != 0))
        return FAIL(FLASHSTORE_UNSUPPORTED,
                    "it uses a file that was deleted from %.*s/, and still has another name",
                    folder_length, name.start);
    return FLASHSTORE_OK;
}

static void close_outside_connections(const connection *all, size_t count)
{
    for (const connection *each = all; each < all + count; each++) {
        const connection *peer = all;
        while (peer < all + count &&
               (peer == each || peer->port != each->peer_port || peer->peer_port != each->port))
            peer++;
        if (peer < all + count)
            continue;
        entry_set(entry_find(each->socket, SOCKET_STATE), TCP_CLOSE);
        entry_set(entry_find(each->socket, SOCKET_PORT), 0);
        entry_set(entry_find(each->socket, SOCKET_PEER_PORT), 0);
    }
}

static flashstore_status prepare(const file_table *table)
{
    const image_file *files = &table->files;
    size_t count = 0;
    for (byte_range entries = entries_of(files), entry; entries_next(&entries, &entry); count++)
        TRY(prepare_file(entry_find(entry, ENTRY_FILE).bytes));
    connection *connections = calloc(count + 1, sizeof *connections);
    if (!connections)
        return FAIL_NO_MEMORY();
    count = 0;
    for (byte_range entries = entries_of(files), entry; entries_next(&entries, &entry);) {
        byte_range socket = entry_find(entry, ENTRY_SOCKET).bytes;
        connection found = {socket, entry_find(socket, SOCKET_PORT).number,
                            entry_find(socket, SOCKET_PEER_PORT).number};
        if (entry_find(socket, SOCKET_PROTOCOL).number == IPPROTO_TCP && found.peer_port)
            connections[count++] = found;
    }
    close_outside_connections(connections, count);
    free(connections);
    return FLASHSTORE_OK;
}

/* Returns 0, or the error that CRIU would meet in binding the socket. */
static int try_to_bind(byte_range listener)
{
    uint32_t words[4] = {0};
    byte_range rest = listener;
    for (size_t i = 0; i < 4 && entry_find(rest, SOCKET_ADDRESS).tag; i++) {
        entry_field word = entry_find(rest, SOCKET_ADDRESS);
        words[i] = (uint32_t)word.number;
        rest.start = word.bytes.end;
    }
    in_port_t port = htons((uint16_t)entry_find(listener, SOCKET_PORT).number);
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = port, .sin_addr = {words[0]}};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = port};
    memcpy(&v6.sin6_addr, words, sizeof words);
    bool is_v4 = entry_find(listener, SOCKET_FAMILY).number == AF_INET;
    int probe = socket(is_v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0), yes = 1;
    setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    setsockopt(probe, SOL_SOCKET, SO_REUSEPORT, &yes, sizeof yes);
    int error = bind(probe, is_v4 ? (struct sockaddr *)&v4 : (struct sockaddr *)&v6,
                     is_v4 ? sizeof v4 : sizeof v6) == 0
                    ? 0
                    : errno;
    close(probe);
    return is_v4 || error == EADDRINUSE ? error : 0; /* CRIU binds any address of IPv6 */
}

static flashstore_status await_ports(const image_file *files)
{
    int waited_ms = 0;
    for (byte_range entries = entries_of(files), entry; entries_next(&entries, &entry);) {
        byte_range socket = entry_find(entry, ENTRY_SOCKET).bytes;
        if (entry_find(socket, SOCKET_STATE).number != TCP_LISTEN)
            continue;
        int error;
        while ((error = try_to_bind(socket)) == EADDRINUSE && (waited_ms += POLL_MS) < PORT_WAIT_MS)
            usleep(POLL_MS * 1000);
        if (error)
            return FAIL(FLASHSTORE_IO, "it cannot listen on TCP port %d again: %s",
                        (int)entry_find(socket, SOCKET_PORT).number, strerror(error));
    }
    return FLASHSTORE_OK;
}

/* Whether the entry is of a regular file that is there. */
static bool find_file(byte_range file, char path[PATH_MAX], struct stat *status)
{
    byte_range name = entry_find(file, FILE_NAME).bytes;
    return name.start &&
           snprintf(path, PATH_MAX, "%.*s", (int)(name.end - name.start), name.start) > 0 &&
           stat(path, status) == 0 && S_ISREG(status->st_mode);
}

static flashstore_status sync_written(const file_table *table)
{
    const image_file *files = &table->files;
    for (byte_range entries = entries_of(files), entry; entries_next(&entries, &entry);) {
        byte_range file = entry_find(entry, ENTRY_FILE).bytes;
        char path[PATH_MAX];
        struct stat status;
        if ((entry_find(file, FILE_FLAGS).number & O_ACCMODE) == O_RDONLY ||
            !find_file(file, path, &status))
            continue;
        int opened = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        int error = opened >= 0 && fdatasync(opened) != 0 ? errno : 0;
        close(opened);
        if (error && error != EINVAL)
            return FAIL(FLASHSTORE_IO, "cannot make %s durable: %s", path, strerror(error));
    }
    return FLASHSTORE_OK;
}

static flashstore_status check(const file_table *table)
{
    const image_file *files = &table->files;
    for (byte_range entries = entries_of(files), entry; entries_next(&entries, &entry);) {
        byte_range file = entry_find(entry, ENTRY_FILE).bytes;
        uint64_t least_size = entry_find(file, FILE_LEAST_SIZE).number;
        char path[PATH_MAX];
        struct stat status;
        if (least_size && find_file(file, path, &status) && (uint64_t)status.st_size < least_size)
            return FAIL(FLASHSTORE_CONFLICT, "%s is shorter than it was then", path);
    }
    return await_ports(files);
}

/* The old file stays mapped while the new one is written. */
static flashstore_status redirect(const file_table *table)
{
    const image_file *files = &table->files;
    FILE *anew;
    unlinkat(table->folder, FILES_NAME, 0);
    TRY(list_open(table->folder, FILES_NAME, true, &anew));
    byte_range entries = entries_of(files);
    fwrite(files->bytes, files->size - (size_t)(entries.end - entries.start), 1, anew);
    for (byte_range entry; entries_next(&entries, &entry);) {
        byte_range name = entry_find(entry_find(entry, ENTRY_FILE).bytes, FILE_NAME).bytes;
        char staged[PATH_MAX];
        if (shared_memory_find_staged(table->staging, (const char *)name.start,
                                      (size_t)(name.end - name.start), staged))
            entry_write_with(anew, entry, ENTRY_FILE, FILE_NAME, staged);
        else
            entry_write(anew, entry);
    }
    return list_close(anew, FLASHSTORE_OK);
}

static flashstore_status with_table(file_table table, flashstore_status (*work)(const file_table *))
{
    flashstore_status status = image_file_open(&table.files, table.folder, FILES_NAME, -1);
    if (status == FLASHSTORE_OK)
        status = work(&table);
    image_file_close(&table.files);
    return status;
}

flashstore_status open_files_prepare(int folder)
{
    return with_table((file_table){.folder = folder}, prepare);
}

flashstore_status open_files_sync(int folder)
{
    return with_table((file_table){.folder = folder}, sync_written);
}

flashstore_status open_files_check(int folder)
{
    return with_table((file_table){.folder = folder}, check);
}

flashstore_status open_files_redirect(int folder, const shared_staging *staging)
{
    return with_table((file_table){.folder = folder, .staging = staging}, redirect);
}
