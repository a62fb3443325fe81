#include "libflashstore/store/secret_authority.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/authority/secret/newest_seen.h"
#include "backends/authority/secret/secret_source.h"
#include "backends/storage/s3/s3_storage.h"
#include "backends/storage/uring/uring_storage.h"
#include "format/record.h"
#include "format/wrapped_record.h"
#include "libflashstore/pipeline/transfer.h"
#include "support/array.h"
#include "support/secret.h"

/* A new start adds this to the count, to pass what other hosts may have seen of the lost swaps. */
#define NEW_START_SWAPS (UINT64_C(1) << 32)

/* In secret memory. */
typedef struct secret_authority {
    secret_key secret;
    conditional_storage storage;
    char source[PATH_MAX];
    char state_folder[PATH_MAX]; /* may be empty */
    bool allows_new_start;
    /* The rest describes the last read. `object.name` is NULL if that failed. */
    object_name name;
    char seen_path[PATH_MAX + sizeof(object_name) + 8]; /* may be empty */
    newest_seen seen;                                   /* before it */
    conditional_object object;
    swap_history history;
    decoder record;
    uint8_t bytes[WRAPPED_RECORD_MAX_BYTES];
} secret_authority;

static bool is_blank(const void *record, size_t size)
{
    keyring *keys = secret_allocate(sizeof *keys);
    store_root root;
    bool blank = keys && record_decode(record, size, keys, &root) == FLASHSTORE_OK &&
                 catalog_id_is_blank(&root.catalog.id);
    secret_free(keys, sizeof *keys);
    return blank;
}

/* Whether the last read found the record that this host remembers, or one that may follow it. A
 * store that never held a snapshot, such as a cache's, may be wiped and made again. */
static bool follows_seen(const secret_authority *self)
{
    const newest_seen *seen = &self->seen;
    if (seen->count == 0)
        return true;
    if (self->history.origin != seen->origin)
        return seen->is_blank;
    uint64_t version = swap_history_version_at(&self->history, seen->count);
    return self->history.count >= seen->count && (version == 0 || version == seen->version);
}

/* Leaves the file alone if another process has got further since the last read began. */
static void remember(const secret_authority *self, const swap_history *history, const void *record,
                     size_t size)
{
    if (!*self->seen_path || self->seen.version == history->versions[0])
        return;
    newest_seen next = {history->origin, history->count, history->versions[0],
                        is_blank(record, size)};
    newest_seen now = newest_seen_load(self->seen_path);
    if (now.origin == next.origin ? now.count < next.count : now.origin == self->seen.origin)
        newest_seen_store(self->seen_path, &next);
}

static flashstore_status refuse_rollback(const secret_authority *self, const char *name)
{
    const char *fault = "was rolled back: its record is older than this host has seen";
    if (self->history.count == 0)
        fault = "was deleted, emptied or not mounted: it lacks the record that this host has seen";
    else if (self->history.origin != self->seen.origin)
        fault = "was replaced by another since this host last saw it";
    return FAIL(
        FLASHSTORE_ROLLED_BACK,
        "the store %s %s. Bring the newest %s back; or go on from what is there, with %s or "
        "by deleting %s",
        name, fault, self->name.text,
        self->history.count ? "flashstore key takeover --force" : "flashstore init",
        self->seen_path);
}

static flashstore_status fetch_and_open(secret_authority *self, const char *name,
                                        conditional_object *object)
{
    flashstore_status status =
        self->storage.read(self->storage.context, object, sizeof self->bytes);
    self->history = (swap_history){0};
    if (status == FLASHSTORE_NOT_FOUND) {
        *object->tag.text = '\0';
        return FLASHSTORE_OK;
    }
    if (status == FLASHSTORE_OK)
        status = wrapped_record_open(&self->secret, name, object->bytes, object->size,
                                     &self->history, &self->record);
    if (status == FLASHSTORE_DAMAGED)
        return FAIL(FLASHSTORE_NO_KEY,
                    "the record of %s is damaged: %s. Bring %s back; or delete it, and run "
                    "flashstore key takeover --force with an exported key",
                    name, flashstore_error_message(), object->name);
    if (status == FLASHSTORE_UNSUPPORTED)
        return FAIL(FLASHSTORE_UNSUPPORTED, "cannot use the record of %s: %s", name,
                    flashstore_error_message());
    return status;
}

/* Succeeds with an empty history if there is no record. What the host remembers is loaded first,
 * since another process may see a later record meanwhile. */
static flashstore_status load(secret_authority *self, const char *name)
{
    conditional_object object = {.name = self->name.text, .bytes = self->bytes};
    if (self->object.name)
        object.tag = self->object.tag;
    self->object.name = NULL;
    TRY(wrapped_record_name(&self->secret, name, &self->name));
    if (*self->state_folder) {
        snprintf(self->seen_path, sizeof self->seen_path, "%s/seen/%s", self->state_folder,
                 self->name.text + strlen(WRAPPED_RECORD_FOLDER));
        self->seen = newest_seen_load(self->seen_path);
    }
    TRY(fetch_and_open(self, name, &object));
    if (!follows_seen(self) && !self->allows_new_start)
        return refuse_rollback(self, name);
    if (follows_seen(self) && self->history.count > 0)
        remember(self, &self->history, self->record.next, self->record.left);
    self->object = object;
    return FLASHSTORE_OK;
}

static flashstore_status read_record(void *context, const char *name, void *record, size_t *size,
                                     uint64_t *version)
{
    secret_authority *self = context;
    TRY(load(self, name));
    if (self->history.count == 0)
        return FAIL(FLASHSTORE_NOT_FOUND, "the secret in %s wraps no record of %s", self->source,
                    name);
    memcpy(record, self->record.next, *size = self->record.left);
    *version = self->history.versions[0];
    return FLASHSTORE_OK;
}

static flashstore_status fail_conflict(const char *name)
{
    return FAIL(FLASHSTORE_CONFLICT, "the authority's record of %s has changed", name);
}

/* The condition failed, perhaps against this very write: a retry or a proxy may have sent it twice.
 */
static flashstore_status resolve_conflict(secret_authority *self, const char *name,
                                          const swap_history *sent, bool is_in_doubt)
{
    object_tag expected = self->object.tag;
    if (load(self, name) != FLASHSTORE_OK)
        return FLASHSTORE_OUTCOME_UNKNOWN;
    uint64_t winner = swap_history_version_at(&self->history, sent->count);
    if (winner == sent->versions[0])
        return FLASHSTORE_OK;
    if (is_in_doubt && winner == 0)
        return FAIL(FLASHSTORE_OUTCOME_UNKNOWN, "the record of %s does not tell who wrote it",
                    name);
    if (strcmp(expected.text, self->object.tag.text) == 0)
        return FAIL(FLASHSTORE_IO,
                    "the storage refuses to replace the record of %s, though it has not changed: "
                    "its conditional writes do not work, or its reads are stale",
                    name);
    return fail_conflict(name);
}

static flashstore_status write_next(secret_authority *self, const char *name, const void *record,
                                    size_t size, encoder *wrapped)
{
    swap_history next = self->history;
    if (!follows_seen(self))
        next = (swap_history){.origin = self->seen.origin,
                              .count = max_u64(next.count, self->seen.count) + NEW_START_SWAPS};
    TRY(swap_history_advance(&next));
    TRY(wrapped_record_seal(&self->secret, name, &next, record, size, wrapped));
    conditional_object object = {self->name.text, self->object.tag, wrapped->bytes, wrapped->size};
    bool is_in_doubt;
    flashstore_status status = self->storage.replace(self->storage.context, &object, &is_in_doubt);
    if (status == FLASHSTORE_CONFLICT)
        return resolve_conflict(self, name, &next, is_in_doubt);
    if (status != FLASHSTORE_OK)
        return is_in_doubt ? FLASHSTORE_OUTCOME_UNKNOWN : status;
    remember(self, &next, record, size);
    return FLASHSTORE_OK;
}

static flashstore_status swap_record(void *context, const char *name, uint64_t version,
                                     const void *record, size_t size)
{
    secret_authority *self = context;
    if (size > FLASHSTORE_MAX_RECORD_BYTES)
        return FAIL(FLASHSTORE_INVALID, "a record has %zu bytes; the limit is %d", size,
                    FLASHSTORE_MAX_RECORD_BYTES);
    object_name object;
    TRY(wrapped_record_name(&self->secret, name, &object));
    if (!self->object.name || strcmp(self->object.name, object.text) != 0 ||
        version != self->history.versions[0])
        TRY(load(self, name));
    if (version != self->history.versions[0])
        return fail_conflict(name);
    encoder wrapped = {0};
    flashstore_status status = write_next(self, name, record, size, &wrapped);
    encoder_wipe_and_free(&wrapped);
    return status;
}

static void close_authority(void *context)
{
    secret_free(context, sizeof(secret_authority));
}

static flashstore_status find_conditional_storage(const flashstore_storage *storage,
                                                  conditional_storage *found)
{
    if (storage &&
        (uring_storage_as_conditional(storage, found) || s3_storage_as_conditional(storage, found)))
        return FLASHSTORE_OK;
    return FAIL(FLASHSTORE_UNSUPPORTED,
                "a secret:// authority keeps the keys beside a store in a folder or a bucket, and "
                "cannot serve RocksDB, client=libs3 or a plug-in, or be opened alone");
}

flashstore_status secret_authority_open(const char *source, const char *state_folder,
                                        const flashstore_storage *storage,
                                        flashstore_authority *authority)
{
    conditional_storage conditional;
    TRY(find_conditional_storage(storage, &conditional));
    secret_authority *self = secret_allocate_keys(sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->storage = conditional;
    snprintf(self->source, sizeof self->source, "%s", source);
    snprintf(self->state_folder, sizeof self->state_folder, "%s", state_folder ? state_folder : "");
    flashstore_status status = secret_source_read(source, self->secret.bytes);
    if (status == FLASHSTORE_OK)
        *authority = (flashstore_authority){sizeof *authority, self, read_record, swap_record,
                                            close_authority};
    else
        close_authority(self);
    return status;
}

static secret_authority *as_own(const flashstore_authority *authority)
{
    return authority->read == read_record ? authority->context : NULL;
}

void secret_authority_allow_new_start(const flashstore_authority *authority, bool is_allowed)
{
    if (as_own(authority))
        as_own(authority)->allows_new_start = is_allowed;
}

static void note_found(flashstore_request *request, const char *name, uint64_t size)
{
    (void)name, (void)size;
    *(bool *)request->owner = true;
}

flashstore_status secret_authority_diagnose(const flashstore_authority *authority,
                                            const flashstore_storage *storage, const char *name)
{
    bool is_wrapped = false;
    transfer listing = {.request = {.found = note_found, .owner = &is_wrapped}};
    TRY(wrapped_record_name(&(secret_key){{0}}, name, &listing.name));
    listing.name.text[WRAPPED_NAME_PREFIX_BYTES] = '\0';
    if (storage_run(storage, storage->list, &listing) != FLASHSTORE_OK || !is_wrapped)
        return FLASHSTORE_OK;
    if (as_own(authority))
        return FAIL(FLASHSTORE_NO_KEY,
                    "the secret in %s is wrong: the keys of %s are wrapped by another",
                    as_own(authority)->source, name);
    return FAIL(FLASHSTORE_NO_KEY,
                "the authority has no key for %s, whose keys are or were wrapped by a secret: name "
                "that as the authority, with secret:///PATH or secret://VARIABLE",
                name);
}
