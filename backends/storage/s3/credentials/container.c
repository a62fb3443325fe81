/* The endpoint that EKS Pod Identity and ECS give a container. */
#include <stdio.h>
#include <string.h>

#include "backends/http/http.h"
#include "backends/storage/s3/credentials/fields.h"
#include "backends/storage/s3/xml.h"
#include "support/secret.h"

#define FULL_URI "AWS_CONTAINER_CREDENTIALS_FULL_URI"
#define RELATIVE_URI "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"
#define TOKEN "AWS_CONTAINER_AUTHORIZATION_TOKEN"
#define ECS_HOST "169.254.170.2"
#define HEADER "Authorization: "

bool is_container_endpoint(const http_url *server)
{
    const char *host = server->host;
    return server->tls || http_host_is_loopback(host) || strcmp(host, ECS_HOST) == 0 ||
           strcmp(host, "169.254.170.23") == 0 || strcmp(host, "[fd00:ec2::23]") == 0;
}

static flashstore_status take_answer(const http_response *answer, s3_credentials *fetched)
{
    text body = text_trimmed(answer->body, answer->body_bytes);
    if (answer->status == 200)
        return credentials_from_json(fetched, body);
    server_reason reason;
    xml_parse_reason(body, &reason);
    return FAIL(FLASHSTORE_IO, "it answered %d: %s", answer->status, reason.message);
}

static flashstore_status ask(const credential_source *source, text token, const bool *cancelled,
                             s3_credentials *fetched)
{
    char header[sizeof HEADER + sizeof source->fixed.session_token] = HEADER;
    if (!text_fits_header(token))
        return FAIL(FLASHSTORE_INVALID, "its authorization token holds a control character");
    TRY(text_copy(header + strlen(HEADER), sizeof header - strlen(HEADER), token,
                  "its authorization token"));
    http_request request = {.method = "GET",
                            .server = &source->server,
                            .target = source->server.path,
                            .headers = (const char *[]){token.length ? header : NULL, NULL},
                            .ca_file = source->settings->ca_file,
                            .direct = !source->server.tls,
                            .limits.cancelled = cancelled};
    http_response answer;
    flashstore_status status =
        http_fetch(&request, (retry){.limit_ms = s3_timeout_ms(source->settings)}, NULL, &answer);
    secret_wipe(header, sizeof header);
    if (status == FLASHSTORE_OK)
        status = take_answer(&answer, fetched);
    http_response_free(&answer);
    return status;
}

static flashstore_status fetch(const credential_source *source, const bool *cancelled,
                               s3_credentials *fetched)
{
    if (!*source->token_path)
        return ask(source, text_of(source->fixed.session_token), cancelled, fetched);
    text_file file;
    TRY(text_file_read(source->token_path, &file));
    flashstore_status status = ask(source, file.contents, cancelled, fetched);
    text_file_free(&file);
    return status;
}

static flashstore_status locate(text relative, text full, http_url *server)
{
    const char *what = relative.length ? RELATIVE_URI : FULL_URI;
    char url[sizeof *server];
    char *rest = stpcpy(url, relative.length ? "http://" ECS_HOST : "");
    TRY(text_copy(rest, sizeof url - strlen(url), relative.length ? relative : full, what));
    TRY(http_url_parse(what, url, server));
    if (!is_container_endpoint(server))
        return FAIL(
            FLASHSTORE_INVALID,
            "%s names %s over plain HTTP: use https, loopback, or the address of ECS or EKS", what,
            server->host);
    return FLASHSTORE_OK;
}

flashstore_status credentials_use_container(credential_source *source)
{
    text relative = text_of_variable(RELATIVE_URI), full = text_of_variable(FULL_URI);
    if (!relative.length && !full.length)
        return FLASHSTORE_OK;
    TRY(locate(relative, full, &source->server));
    TRY(path_from_setting(source->token_path, text_of_variable(TOKEN "_FILE"), TOKEN "_FILE"));
    TRY(text_copy(source->fixed.session_token, sizeof source->fixed.session_token,
                  text_of_variable(TOKEN), TOKEN));
    snprintf(source->name, sizeof source->name, "the container endpoint %s",
             source->server.authority);
    source->fetch = fetch;
    return FLASHSTORE_OK;
}
