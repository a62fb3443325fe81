#include "backends/authority/vault/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/authority/vault/certificates.h"
#include "backends/http/text.h"
#include "support/array.h"

#define SERVICE_ACCOUNT_TOKEN "/var/run/secrets/kubernetes.io/serviceaccount/token"

enum {
    DEFAULT_TIMEOUT_SECONDS = 60,
    MAX_TIMEOUT_SECONDS = 86400
};

/* A value, and what a message calls it. */
typedef struct setting {
    text value;
    char name[40];
} setting;

/* OpenBao's name comes before Vault's, as in its own client. */
static setting standard_setting(const char *option, const char *suffix)
{
    setting found = {.value = text_of(option)};
    snprintf(found.name, sizeof found.name, "the option for VAULT_%s", suffix);
    static const char *const prefixes[] = {"BAO", "VAULT"};
    for (size_t i = 0; i < COUNT_OF(prefixes) && found.value.length == 0; i++) {
        snprintf(found.name, sizeof found.name, "%s_%s", prefixes[i], suffix);
        found.value = text_of_variable(found.name);
    }
    return found;
}

static setting own_setting(const char *option, const char *suffix)
{
    setting found;
    snprintf(found.name, sizeof found.name, "FLASHSTORE_VAULT_%s", suffix);
    found.value = text_of(option).length ? text_of(option) : text_of_variable(found.name);
    return found;
}

static flashstore_status take(char *string, size_t room, setting found)
{
    return text_copy(string, room, found.value, found.name);
}

/* Makes the path absolute, because the file is read again later, perhaps from another working
 * directory. */
static flashstore_status take_path(char *path, size_t room, setting found)
{
    size_t used = 0;
    if (found.value.length > 0 && *found.value.start != '/' && getcwd(path, room - 1)) {
        used = strlen(path);
        path[used++] = '/';
    }
    return take(path + used, room - used, found);
}

static flashstore_status read_server(const flashstore_vault_options *options, vault_settings *self)
{
    setting address = standard_setting(options->address, "ADDR");
    if (address.value.length == 0)
        return FAIL(FLASHSTORE_INVALID, "a vault:// authority needs its server: set VAULT_ADDR");
    char typed[sizeof self->server.authority + sizeof self->server.path];
    TRY(take(typed, sizeof typed, address));
    TRY(http_url_parse(address.name, typed, &self->server));
    for (size_t end = strlen(self->server.path); end > 0 && self->server.path[end - 1] == '/';)
        self->server.path[--end] = '\0';
    if (!vault_server_is_private(&self->server))
        return FAIL(FLASHSTORE_INVALID,
                    "%s is http://%s, where keys would cross the network in the clear: use https",
                    address.name, self->server.authority);
    setting space = standard_setting(options->namespace_path, "NAMESPACE");
    return vault_path_clean(self->namespace_path, space.value.start, space.value.length,
                            space.name);
}

/* Seconds, or Go's form such as 1m30s. Negative if it is neither. */
static int64_t milliseconds_of(const char *duration)
{
    static const struct {
        const char *name;
        int64_t milliseconds;
    } units[] = {{"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"", 1000}};
    int64_t total = 0;
    while (*duration) {
        size_t digits = strspn(duration, "0123456789"), unit = 0;
        if (digits == 0 || digits > 9)
            return -1;
        while (strncmp(duration + digits, units[unit].name, strlen(units[unit].name)) != 0)
            unit++;
        total += strtol(duration, NULL, 10) * units[unit].milliseconds;
        duration += digits + strlen(units[unit].name);
    }
    return total;
}

static flashstore_status read_timeout(uint64_t seconds, vault_settings *self)
{
    if (seconds == 0) {
        char typed[32];
        setting timeout = standard_setting(NULL, "CLIENT_TIMEOUT");
        TRY(take(typed, sizeof typed, timeout));
        int64_t milliseconds = milliseconds_of(typed);
        if (milliseconds < 0)
            return FAIL(FLASHSTORE_INVALID, "%s is '%s': write a time such as 30s or 2m",
                        timeout.name, typed);
        seconds = divide_up((uint64_t)milliseconds, 1000);
    }
    self->timeout_seconds =
        seconds ? (uint32_t)min_u64(seconds, MAX_TIMEOUT_SECONDS) : DEFAULT_TIMEOUT_SECONDS;
    return FLASHSTORE_OK;
}

static flashstore_status read_max_retries(vault_settings *self)
{
    char typed[10];
    setting retries = standard_setting(NULL, "MAX_RETRIES");
    TRY(take(typed, sizeof typed, retries));
    if (typed[strspn(typed, "0123456789")])
        return FAIL(FLASHSTORE_INVALID, "%s is '%s': write a number", retries.name, typed);
    self->max_retries = *typed ? (uint32_t)strtoul(typed, NULL, 10) : UINT32_MAX;
    return FLASHSTORE_OK;
}

static flashstore_status read_ca_certificates(const char *option, vault_settings *self)
{
    setting found = standard_setting(option, "CACERT");
    text pem = standard_setting(NULL, "CACERT_BYTES").value;
    if (found.value.length == 0 && pem.length > 0)
        return (self->ca_certificates = strndup(pem.start, pem.length)) ? FLASHSTORE_OK
                                                                        : FAIL_NO_MEMORY();
    if (found.value.length == 0)
        found = standard_setting(NULL, "CAPATH");
    char path[PATH_MAX];
    TRY(take(path, sizeof path, found));
    return *path ? certificates_read(found.name, path, &self->ca_certificates) : FLASHSTORE_OK;
}

static flashstore_status read_tls(const flashstore_vault_options *options, vault_settings *self)
{
    TRY(read_ca_certificates(options->ca_file, self));
    TRY(take_path(self->client_certificate_file, PATH_MAX, standard_setting(NULL, "CLIENT_CERT")));
    TRY(take_path(self->client_key_file, PATH_MAX, standard_setting(NULL, "CLIENT_KEY")));
    self->has_skip_verify = standard_setting(NULL, "SKIP_VERIFY").value.length > 0;
    setting name = standard_setting(NULL, "TLS_SERVER_NAME");
    TRY(take(self->server_name, sizeof self->server_name, name));
    http_url parsed;
    if (*self->server_name &&
        (http_url_parse(name.name, self->server_name, &parsed) != FLASHSTORE_OK ||
         strlen(parsed.host) != name.value.length))
        return FAIL(FLASHSTORE_INVALID, "%s is not a host's name", name.name);
    return FLASHSTORE_OK;
}

static flashstore_status use_token(const char *option, vault_settings *self)
{
    setting token = standard_setting(option, "TOKEN"), file = standard_setting(NULL, "TOKEN_PATH");
    self->credential_kind = token.value.length ? GIVEN_TOKEN : TOKEN_FILE;
    if (token.value.length > 0)
        return take(self->credential, sizeof self->credential, token);
    const char *home = secure_getenv("HOME");
    if (file.value.length > 0 || !home)
        return take_path(self->credential, sizeof self->credential, file);
    snprintf(self->credential, sizeof self->credential, "%s/.vault-token", home);
    return FLASHSTORE_OK;
}

static flashstore_status read_method(const flashstore_vault_options *options,
                                     const char *usual_mount, setting role, vault_settings *self)
{
    setting mount = own_setting(options->auth_mount, "AUTH_MOUNT");
    if (mount.value.length > strlen("auth/") && strncmp(mount.value.start, "auth/", 5) == 0)
        text_split(&mount.value, '/');
    if (mount.value.length == 0)
        mount.value = text_of(usual_mount);
    TRY(vault_path_clean(self->auth_mount, mount.value.start, mount.value.length, mount.name));
    return take(self->role, sizeof self->role, role);
}

static flashstore_status use_jwt(const flashstore_vault_options *options, setting file,
                                 setting command, vault_settings *self)
{
    self->attest = options->attest;
    self->attest_context = options->context;
    self->credential_kind = self->attest        ? JWT_CALLBACK
                            : file.value.length ? JWT_FILE
                                                : JWT_COMMAND;
    return file.value.length ? take_path(self->credential, sizeof self->credential, file)
                             : take(self->credential, sizeof self->credential, command);
}

static flashstore_status use_secret_id(setting given, setting file, vault_settings *self)
{
    self->credential_kind = file.value.length ? SECRET_ID_FILE : GIVEN_SECRET_ID;
    return file.value.length ? take_path(self->credential, sizeof self->credential, file)
                             : take(self->credential, sizeof self->credential, given);
}

static bool is_set(setting found)
{
    return found.value.length > 0;
}

/* An option that gives a way to log in replaces the variables of all the ways. */
static setting login_setting(bool options_choose, const char *option, const char *suffix)
{
    setting found = own_setting(option, suffix);
    if (options_choose)
        found.value = text_of(option);
    return found;
}

/* If a login is configured it is the only way in: a token in the environment is never used
 * instead. */
static flashstore_status read_credential(const flashstore_vault_options *options,
                                         vault_settings *self)
{
    bool has_token = text_of(options->token).length;
    int given = has_token + (text_of(options->jwt_file).length > 0) +
                (text_of(options->jwt_command).length > 0) + (options->attest != NULL);
    setting file = login_setting(given, options->jwt_file, "JWT_FILE");
    setting command = login_setting(given, options->jwt_command, "JWT_COMMAND");
    setting pod_role = login_setting(given, NULL, "KUBERNETES_ROLE");
    setting role_id = login_setting(given, NULL, "ROLE_ID");
    setting secret_id = login_setting(given, NULL, "SECRET_ID");
    setting secret_id_file = login_setting(given, NULL, "SECRET_ID_FILE");
    setting role = own_setting(options->role, "ROLE");
    bool has_jwt = options->attest || is_set(file) || is_set(command);
    bool has_approle = is_set(role_id) || is_set(secret_id) || is_set(secret_id_file);
    if (given > 1 || (is_set(file) && is_set(command)) ||
        (is_set(secret_id) && is_set(secret_id_file)) || (has_approle && has_jwt) ||
        has_approle + is_set(pod_role) + is_set(role) > 1)
        return FAIL(FLASHSTORE_INVALID,
                    "Vault takes one way to log in, with one role: a token, a JWT's file, command "
                    "or callback, Kubernetes, or an AppRole with a secret id or its file");
    if (has_approle && !is_set(role_id))
        return FAIL(FLASHSTORE_INVALID, "a secret id needs its AppRole: set %s", role_id.name);
    if (has_approle) {
        TRY(read_method(options, "approle", role_id, self));
        return use_secret_id(secret_id, secret_id_file, self);
    }
    if (is_set(pod_role)) {
        TRY(read_method(options, "kubernetes", pod_role, self));
        if (!has_jwt)
            file.value = text_of(SERVICE_ACCOUNT_TOKEN);
        return use_jwt(options, file, command, self);
    }
    if (has_jwt) {
        TRY(read_method(options, "jwt", role, self));
        return use_jwt(options, file, command, self);
    }
    if (!has_token && is_set(role))
        return FAIL(FLASHSTORE_INVALID, "a role in Vault needs a JWT: set %s or %s", file.name,
                    command.name);
    return use_token(options->token, self);
}

flashstore_status vault_settings_read(const flashstore_vault_options *options,
                                      vault_settings *settings)
{
    TRY(read_server(options, settings));
    TRY(read_timeout(options->timeout_seconds, settings));
    TRY(read_max_retries(settings));
    TRY(read_tls(options, settings));
    return read_credential(options, settings);
}

void vault_settings_free(vault_settings *settings)
{
    free(settings->ca_certificates);
}
