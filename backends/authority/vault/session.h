/* Requests with a token, to a node that is up to date, tried until the time is up. */
#ifndef BACKENDS_AUTHORITY_VAULT_SESSION_H
#define BACKENDS_AUTHORITY_VAULT_SESSION_H

#include "backends/authority/vault/login.h"

/* Keep it in secret memory. One thread at a time, as http.h says. */
typedef struct vault_session {
    vault_settings settings;
    vault_link link;
    vault_token token;
    vault_token next_token;
    pace fellows;
    bool stands_alone;
    bool has_served;
} vault_session;

/* `session` comes zeroed. Close it after a failure too. */
MUST_CHECK flashstore_status vault_session_open(const flashstore_vault_options *options,
                                                vault_session *session);
void vault_session_close(vault_session *session);

/* Succeeds if there was a last answer, whatever its status. Free `reply` after a failure too. */
MUST_CHECK flashstore_status vault_session_call(vault_session *session, vault_request *request,
                                                vault_reply *reply);

/* For a reply of 403: says which right is lacking, or that there was no token. */
flashstore_status vault_session_denied(const vault_session *session, flashstore_status status,
                                       const vault_reply *reply, const char *right,
                                       const char *path);

#endif
