#include "libflashstore/store/backends.h"

#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "backends/authority/local/local_authority.h"
#include "backends/authority/secret/secret_source.h"
#include "backends/authority/vault/vault_authority.h"
#include "backends/authority/vault/vault_url.h"
#include "backends/folder/lifetime.h"
#include "backends/storage/memory/memory_storage.h"
#include "backends/storage/rocksdb/rocksdb_storage.h"
#include "backends/storage/s3/s3_storage.h"
#include "backends/storage/uring/uring_storage.h"
#include "libflashstore/arguments.h"
#include "libflashstore/store/private_authority.h"
#include "libflashstore/store/secret_authority.h"
#include "support/secret.h"

flashstore_status choose_storage(const char *text, const flashstore_options *options,
                                 location *where, flashstore_storage *storage)
{
    *where = (location){0};
    *storage = (flashstore_storage){0};
    if (options->custom_storage) {
        TRY(STRUCT_IN(storage, options->custom_storage));
        storage->close = NULL;
        if (!storage->put || !storage->read || !storage->list || !storage->remove)
            return FAIL(FLASHSTORE_INVALID, "a storage plug-in needs put, read, list and remove");
        return location_of_plug_in(text, where);
    }
    TRY(location_parse(text, where));
    switch (where->kind) {
    case LOCATION_MEMORY:
        return memory_storage_open(storage);
    case LOCATION_ROCKSDB:
        return rocksdb_storage_open(location_folder(where), storage);
    case LOCATION_S3:
        return s3_storage_open(text, NULL, storage);
    default:
        return uring_storage_open(location_folder(where), storage);
    }
}

static flashstore_status hand_out_storage(flashstore_storage *opened, flashstore_storage *theirs)
{
    flashstore_status status = STRUCT_OUT(theirs, opened);
    if (status != FLASHSTORE_OK)
        flashstore_storage_close(opened);
    return status;
}

flashstore_status flashstore_s3_open(const char *url, const flashstore_s3_options *options,
                                     flashstore_storage *storage)
{
    REQUIRE(url);
    REQUIRE(storage);
    flashstore_s3_options ours;
    TRY(STRUCT_IN(&ours, options));
    flashstore_storage opened;
    TRY(s3_storage_open(url, &ours, &opened));
    return hand_out_storage(&opened, storage);
}

flashstore_status flashstore_storage_open(const char *text, flashstore_storage *storage)
{
    REQUIRE(text);
    REQUIRE(storage);
    location where;
    flashstore_storage opened;
    flashstore_status status = choose_storage(text, &(flashstore_options){0}, &where, &opened);
    location_free(&where);
    return status == FLASHSTORE_OK ? hand_out_storage(&opened, storage) : status;
}

void flashstore_storage_close(flashstore_storage *storage)
{
    if (!storage || !storage->close)
        return;
    storage->close(storage->context);
    storage->close = NULL;
}

static const char *absolute_variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value == '/' ? value : NULL;
}

static flashstore_status locate_default_authority(location *where)
{
    const char *state = absolute_variable("XDG_STATE_HOME"), *home = absolute_variable("HOME");
    struct passwd entry, *user = NULL;
    char strings[4096], path[PATH_MAX + 32];
    if (!state && !home && !getpwuid_r(getuid(), &entry, strings, sizeof strings, &user) && user)
        home = user->pw_dir;
    if (!state && !home)
        return FAIL(FLASHSTORE_INVALID,
                    "there is no home directory to keep keys in: set FLASHSTORE_AUTHORITY");
    snprintf(path, sizeof path, "%s/%s", state ? state : home,
             state ? "flashstore" : ".local/state/flashstore");
    return location_parse_own(path, where);
}

/* Returns NULL if neither the option nor the environment names an authority. */
static const char *named_authority(const char *option)
{
    const char *text = option && *option ? option : secure_getenv("FLASHSTORE_AUTHORITY");
    return text && *text ? text : NULL;
}

/* A plug-in is judged by its name, which is often the location of a storage that it wraps. */
static lifetime storage_lifetime(const char *real_location)
{
    const char *scheme_end = strstr(real_location, ":///");
    const char *folder = *real_location != '/' && scheme_end ? scheme_end + 3 : real_location;
    if (strncasecmp(real_location, "memory://", strlen("memory://")) == 0)
        return LIFETIME_MEMORY;
    return *folder == '/' ? folder_lifetime(folder) : LIFETIME_LASTING;
}

flashstore_status require_lasting_keys(const char *store_location, const char *authority_location,
                                       const flashstore_options *options)
{
    static const char *const places[] = {
        [LIFETIME_MEMORY] = "in memory",
        [LIFETIME_CONTAINER] = "on a container's own file system, and ends with the container",
        [LIFETIME_POD] = "in an emptyDir, and ends with the pod"};
    if (!authority_location || named_authority(options->authority))
        return FLASHSTORE_OK;
    lifetime keys = folder_lifetime(authority_location);
    if (keys == LIFETIME_LASTING || keys >= storage_lifetime(store_location))
        return FLASHSTORE_OK;
    return FAIL(FLASHSTORE_INVALID,
                "the store %s would outlast its only keys, since the default authority %s lies %s. "
                "Set FLASHSTORE_AUTHORITY, or the authority option, to a folder on a volume that "
                "lasts, to secret:///PATH or to vault://MOUNT/PATH; or to that same folder, if you "
                "export the key or "
                "can do without the store",
                store_location, authority_location, places[keys]);
}

/* A file keeps the path that was typed, since Kubernetes changes where its links lead. */
static flashstore_status locate_secret(const char *text, location *where)
{
    char *source = NULL, url[sizeof SECRET_SCHEME + PATH_MAX];
    location file = {0};
    flashstore_status status = secret_url_parse(text, &source);
    if (status == FLASHSTORE_OK && secret_source_is_file(source))
        status = location_parse_own(source, &file);
    if (status == FLASHSTORE_OK) {
        snprintf(url, sizeof url, SECRET_SCHEME "%s", file.count ? file.spellings[0] : source);
        status = location_of_plug_in(url, where);
    }
    location_free(&file);
    free(source);
    return status;
}

/* Returns NULL unless the authority is a secret. */
static const char *secret_source_of(const location *keys)
{
    return secret_is_url(location_real(keys)) ? location_real(keys) + strlen(SECRET_SCHEME) : NULL;
}

flashstore_status check_authority_secret(const location *where)
{
    uint8_t hash[DIGEST_BYTES];
    const char *source = secret_source_of(where);
    flashstore_status status = source ? secret_source_read(source, hash) : FLASHSTORE_OK;
    secret_wipe(hash, sizeof hash);
    return status;
}

flashstore_status locate_authority(const char *text, location *where)
{
    *where = (location){0};
    text = named_authority(text);
    if (secret_is_url(text))
        return locate_secret(text, where);
    if (vault_is_url(text)) {
        vault_url url;
        TRY(vault_url_parse(text, &url));
        return location_of_plug_in(url.text, where);
    }
    TRY(text ? location_parse(text, where) : locate_default_authority(where));
    if (where->kind != LOCATION_DIRECTORY)
        return FAIL(
            FLASHSTORE_INVALID,
            "an authority is a directory, secret:///PATH or vault://MOUNT/PATH, which '%s' is not",
            location_real(where));
    return FLASHSTORE_OK;
}

static flashstore_status refuse_keys_in_store(const location *where, const location *keys)
{
    return location_contains(where, keys)
               ? FAIL(FLASHSTORE_INVALID,
                      "the authority %s lies in the store %s, where its keys are not safe: choose "
                      "another directory for one of them",
                      location_real(keys), location_real(where))
               : FLASHSTORE_OK;
}

/* The host remembers in the default authority's folder. */
static flashstore_status open_secret(const location *where, const flashstore_storage *storage,
                                     const char *source, flashstore_authority *authority)
{
    location file = {0}, state = {0};
    flashstore_status status =
        secret_source_is_file(source) ? location_parse_own(source, &file) : FLASHSTORE_OK;
    if (status == FLASHSTORE_OK && file.count > 0)
        status = refuse_keys_in_store(where, &file);
    if (status == FLASHSTORE_OK) {
        bool has_state = locate_default_authority(&state) == FLASHSTORE_OK;
        status = secret_authority_open(source, has_state ? location_real(&state) : NULL, storage,
                                       authority);
    }
    location_free(&state);
    location_free(&file);
    return status;
}

static flashstore_status open_authority(const location *where, const flashstore_storage *storage,
                                        const location *keys, flashstore_authority *authority)
{
    if (secret_source_of(keys))
        return open_secret(where, storage, secret_source_of(keys), authority);
    if (keys->kind != LOCATION_DIRECTORY)
        return vault_authority_open(location_real(keys), NULL, authority);
    TRY(refuse_keys_in_store(where, keys));
    return local_authority_open(location_real(keys), authority);
}

flashstore_status choose_authority(const location *where, const flashstore_storage *storage,
                                   const flashstore_options *options,
                                   flashstore_authority *authority, char **real_location)
{
    *authority = (flashstore_authority){0};
    if (options->custom_authority) {
        TRY(STRUCT_IN(authority, options->custom_authority));
        authority->close = NULL;
        if (!authority->read || !authority->swap)
            return FAIL(FLASHSTORE_INVALID, "an authority plug-in needs read and swap");
        return FLASHSTORE_OK;
    }
    if (where->kind == LOCATION_MEMORY)
        return private_authority_open(authority);

    location keys;
    flashstore_status status = locate_authority(options->authority, &keys);
    if (status == FLASHSTORE_OK)
        status = open_authority(where, storage, &keys, authority);
    if (status == FLASHSTORE_OK && !(*real_location = strdup(location_real(&keys))))
        status = FAIL_NO_MEMORY();
    location_free(&keys);
    return status;
}

/* `status` is the result of opening the authority, which may need closing even after a failure. */
static flashstore_status hand_out_authority(flashstore_status status, flashstore_authority *opened,
                                            flashstore_authority *theirs)
{
    if (status == FLASHSTORE_OK)
        status = STRUCT_OUT(theirs, opened);
    if (status != FLASHSTORE_OK)
        flashstore_authority_close(opened);
    return status;
}

flashstore_status flashstore_vault_open(const char *url, const flashstore_vault_options *options,
                                        flashstore_authority *authority)
{
    REQUIRE(url);
    REQUIRE(authority);
    flashstore_vault_options ours;
    TRY(STRUCT_IN(&ours, options));
    flashstore_authority opened = {0};
    return hand_out_authority(vault_authority_open(url, &ours, &opened), &opened, authority);
}

flashstore_status flashstore_authority_open(const char *text, flashstore_authority *authority)
{
    REQUIRE(authority);
    flashstore_authority opened;
    char *real_location = NULL;
    flashstore_status status =
        choose_authority(&(location){.kind = LOCATION_CUSTOM}, NULL,
                         &(flashstore_options){.authority = text}, &opened, &real_location);
    free(real_location);
    return hand_out_authority(status, &opened, authority);
}

void flashstore_authority_close(flashstore_authority *authority)
{
    if (!authority || !authority->close)
        return;
    authority->close(authority->context);
    authority->close = NULL;
}
