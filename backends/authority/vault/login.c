#include "backends/authority/vault/login.h"

#include <stdio.h>
#include <string.h>

#include "backends/http/command.h"
#include "support/array.h"
#include "support/clock.h"
#include "support/secret.h"

enum {
    JWT_BYTES = 1 << 20,
    ESCAPED_ROLE_BYTES = 2048,
    MAX_RENEWAL_MARGIN_MS = 60000,
    LOGOUT_TIMEOUT_MS = 2000
};

static bool has_only(text some, bool (*allowed)(char))
{
    for (size_t i = 0; i < some.length; i++)
        if (!allowed(some.start[i]))
            return false;
    return true;
}

static bool is_visible(char character)
{
    return character > ' ' && character <= '~';
}

static bool needs_no_escape(char character)
{
    return is_visible(character) && !strchr("\"\\{", character);
}

static flashstore_status take_token(vault_token *token, text found, const char *what)
{
    if (!has_only(found, is_visible))
        return FAIL(FLASHSTORE_INVALID, "%s is no token: it has a space or an odd character", what);
    return text_copy(token->text, sizeof token->text, found, what);
}

static flashstore_status read_token_file(const char *path, vault_token *token)
{
    text_file file;
    flashstore_status status = text_file_read(path, &file);
    if (status == FLASHSTORE_OK || status == FLASHSTORE_NOT_FOUND)
        status = take_token(token, file.contents, path);
    text_file_free(&file);
    return status;
}

static flashstore_status call_attest(const vault_settings *settings, text_file *jwt)
{
    *jwt = (text_file){.memory = secret_allocate(JWT_BYTES), .memory_bytes = JWT_BYTES};
    if (!jwt->memory)
        return FAIL_NO_MEMORY();
    flashstore_fail(FLASHSTORE_IO, "it gave no reason");
    TRY(settings->attest(settings->attest_context, jwt->memory, JWT_BYTES));
    jwt->contents = text_trimmed(jwt->memory, strnlen(jwt->memory, JWT_BYTES));
    return FLASHSTORE_OK;
}

static const char *name_of_proof(const vault_settings *settings)
{
    return vault_uses_approle(settings) ? "secret id" : "JWT";
}

static flashstore_status fetch_proof(const vault_settings *settings, text_file *proof)
{
    if (settings->credential_kind == GIVEN_SECRET_ID)
        proof->contents = text_of(settings->credential);
    else if (settings->credential_kind == JWT_COMMAND)
        TRY(command_output(settings->credential, settings->timeout_seconds, NULL, proof));
    else if (settings->credential_kind == JWT_CALLBACK)
        TRY(call_attest(settings, proof));
    else
        TRY(text_file_read(settings->credential, proof));
    if (proof->contents.length == 0 && settings->credential_kind != GIVEN_SECRET_ID)
        return FAIL(FLASHSTORE_INVALID, "it gave nothing");
    if (!has_only(proof->contents, needs_no_escape))
        return FAIL(FLASHSTORE_INVALID, "it must give the %s alone, without quotes or other text",
                    name_of_proof(settings));
    return FLASHSTORE_OK;
}

static flashstore_status quote_role(const char *role, char quoted[ESCAPED_ROLE_BYTES])
{
    json_t *string = json_string(role);
    if (!string)
        return FAIL(FLASHSTORE_INVALID, "the role's name is not UTF-8");
    quoted[json_dumpb(string, quoted, ESCAPED_ROLE_BYTES - 1, JSON_ENCODE_ANY)] = '\0';
    json_decref(string);
    return FLASHSTORE_OK;
}

static flashstore_status send_login(vault_link *link, text proof, vault_reply *reply)
{
    char role[ESCAPED_ROLE_BYTES], mount[ESCAPED_BYTES(VAULT_PATH_BYTES)], path[VAULT_TARGET_BYTES];
    TRY(quote_role(link->settings->role, role));
    snprintf(path, sizeof path, "auth/%s/login",
             url_escape(mount, link->settings->auth_mount, "/"));
    size_t room = proof.length + sizeof role + 32;
    char *body = secret_allocate(room);
    if (!body)
        return FAIL_NO_MEMORY();
    bool is_approle = vault_uses_approle(link->settings);
    snprintf(body, room, "{\"%s\":%s,\"%s\":\"%.*s\"}", is_approle ? "role_id" : "role", role,
             is_approle ? "secret_id" : "jwt", (int)proof.length, proof.start);
    /* A login that is given up may leave a token that nobody can revoke. */
    vault_request request = {.path = path, .body = body, .never_resend_if_slow = true};
    flashstore_status status = vault_link_send(link, &request, "", reply);
    secret_free(body, room);
    /* Some releases quote a secret id that they refuse. */
    char *quoted = memmem(reply->reason, strlen(reply->reason), proof.start, proof.length);
    if (quoted)
        memset(quoted, '*', proof.length);
    return status;
}

static flashstore_status read_granted_token(const vault_link *link, const vault_reply *reply,
                                            uint64_t asked_ms, vault_token *token)
{
    const char *granted = vault_reply_string(reply, "auth.client_token");
    /* An AppRole's id is not shown, since it may be all that a login takes. */
    if (reply->status != 200 || !*granted)
        return vault_link_fail(link, FLASHSTORE_NO_KEY, reply,
                               "refused the login at auth/%s as the role '%s'",
                               link->settings->auth_mount,
                               vault_uses_approle(link->settings) ? "$FLASHSTORE_VAULT_ROLE_ID"
                                                                  : link->settings->role);
    TRY(take_token(token, text_of(granted), "what Vault granted"));
    uint64_t life_ms = 1000 * min_u64(vault_reply_count(reply, "auth.lease_duration"), UINT32_MAX);
    token->renew_at_ms =
        life_ms ? asked_ms + life_ms - min_u64(life_ms / 10, MAX_RENEWAL_MARGIN_MS) : UINT64_MAX;
    token->needs_revoking = strcmp(vault_reply_string(reply, "auth.token_type"), "batch") != 0;
    return FLASHSTORE_OK;
}

static flashstore_status log_in(vault_link *link, vault_token *token)
{
    static const char *const sources[] = {[JWT_FILE] = "file",
                                          [JWT_COMMAND] = "command",
                                          [JWT_CALLBACK] = "callback",
                                          [GIVEN_SECRET_ID] = "variable",
                                          [SECRET_ID_FILE] = "file"};
    text_file proof = {0};
    vault_reply reply = {0};
    flashstore_status status = fetch_proof(link->settings, &proof);
    uint64_t asked_ms = clock_now_ms();
    /* The source's own status is replaced, since FLASHSTORE_NOT_FOUND would mean that there is no
     * record. */
    if (status != FLASHSTORE_OK)
        status = FAIL(FLASHSTORE_NO_KEY, "there is no %s for Vault from its %s: %s",
                      name_of_proof(link->settings), sources[link->settings->credential_kind],
                      flashstore_error_message());
    if (status == FLASHSTORE_OK)
        status = send_login(link, proof.contents, &reply);
    if (status == FLASHSTORE_OK)
        status = read_granted_token(link, &reply, asked_ms, token);
    vault_reply_free(&reply);
    text_file_free(&proof);
    return status;
}

flashstore_status vault_login(vault_link *link, vault_token *token)
{
    const vault_settings *settings = link->settings;
    secret_wipe(token, sizeof *token);
    if (settings->credential_kind == GIVEN_TOKEN)
        TRY(take_token(token, text_of(settings->credential), "VAULT_TOKEN"));
    else if (settings->credential_kind == TOKEN_FILE)
        TRY(read_token_file(settings->credential, token));
    else
        return log_in(link, token);
    token->renew_at_ms = UINT64_MAX;
    return FLASHSTORE_OK;
}

/* Returns whether a quick second try may succeed. */
static bool try_to_revoke(vault_link *link, const vault_token *token)
{
    vault_reply reply = {0};
    vault_request request = {.path = "auth/token/revoke-self", .body = "{}"};
    IGNORE(vault_link_send(link, &request, token->text, &reply));
    vault_reply_free(&reply);
    vault_link_reset(link);
    return link->is_retryable && link->failure_kind != HTTP_STALLED;
}

void vault_logout(const vault_link *link, vault_token *token)
{
    vault_link *own = token->needs_revoking ? secret_allocate(sizeof *own) : NULL;
    if (own) {
        own->settings = link->settings;
        own->node = link->node;
        own->timeout_ms = LOGOUT_TIMEOUT_MS;
        if (try_to_revoke(own, token))
            try_to_revoke(own, token);
    }
    secret_free(own, sizeof *own);
    secret_wipe(token, sizeof *token);
}
