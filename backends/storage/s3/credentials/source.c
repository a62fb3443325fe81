#include "backends/storage/s3/credentials/source.h"

#include <stdio.h>
#include <string.h>

#include "backends/storage/s3/credentials/fields.h"

static flashstore_status fetch_from_callback(const credential_source *source, const bool *cancelled,
                                             s3_credentials *fetched)
{
    (void)cancelled;
    /* In case it fails without a message. */
    flashstore_fail(FLASHSTORE_OK, "it failed");
    return source->options.refresh(source->options.context, fetched);
}

static flashstore_status fetch_fixed(const credential_source *source, const bool *cancelled,
                                     s3_credentials *fetched)
{
    (void)cancelled;
    *fetched = source->fixed;
    return FLASHSTORE_OK;
}

/* Read anew each time, since an agent may be rotating them. */
static flashstore_status fetch_from_profile(const credential_source *source, const bool *cancelled,
                                            s3_credentials *fetched)
{
    (void)cancelled;
    profile current;
    flashstore_status status = profile_load(&source->place, &current);
    if (status == FLASHSTORE_OK)
        status = credentials_set(fetched, profile_find(&current, "aws_access_key_id"),
                                 profile_find(&current, "aws_secret_access_key"),
                                 profile_find(&current, "aws_session_token"));
    profile_free(&current);
    return status;
}

static flashstore_status try_environment(const profile *chosen, credential_source *source)
{
    text id = text_of_variable("AWS_ACCESS_KEY_ID");
    text secret = text_of_variable("AWS_SECRET_ACCESS_KEY");
    text token_path = text_of_variable("AWS_WEB_IDENTITY_TOKEN_FILE");
    if (!id.length != !secret.length)
        return FAIL(FLASHSTORE_INVALID,
                    "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set: set both");
    if (id.length) {
        snprintf(source->name, sizeof source->name, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
        source->fetch = fetch_fixed;
        return credentials_set(&source->fixed, id, secret, text_of_variable("AWS_SESSION_TOKEN"));
    }
    if (token_path.length)
        return credentials_use_web_identity(chosen, token_path, text_of_variable("AWS_ROLE_ARN"),
                                            text_of_variable("AWS_ROLE_SESSION_NAME"), source);
    return FLASHSTORE_OK;
}

static flashstore_status try_profile(const profile *chosen, credential_source *source)
{
    const char *name = chosen->place->name;
    text token_path = profile_find(chosen, "web_identity_token_file");
    text role = profile_find(chosen, "role_arn");
    text command = profile_find(chosen, "credential_process");
    if (token_path.length)
        return credentials_use_web_identity(chosen, token_path, role,
                                            profile_find(chosen, "role_session_name"), source);
    bool signs_on = profile_find(chosen, "sso_account_id").length ||
                    profile_find(chosen, "login_session").length;
    /* Going on to other credentials would act as someone whom the user did not choose. */
    if (role.length || (!command.length && signs_on))
        return FAIL(FLASHSTORE_UNSUPPORTED,
                    "the AWS profile '%s' assumes a role or uses single sign-on: use another that "
                    "has 'credential_process = aws configure export-credentials --profile %s'",
                    name, name);
    if (profile_find(chosen, "aws_access_key_id").length) {
        snprintf(source->name, sizeof source->name, "the AWS profile '%s'", name);
        source->fetch = fetch_from_profile;
        return FLASHSTORE_OK;
    }
    return command.length ? credentials_use_process(command, source) : FLASHSTORE_OK;
}

flashstore_status credential_source_choose(const s3_settings *settings, const profile *chosen,
                                           const flashstore_s3_options *options,
                                           credential_source *source)
{
    source->settings = settings;
    source->place = *chosen->place;
    if (options && options->refresh) {
        snprintf(source->name, sizeof source->name, "the refresh callback");
        source->options = *options;
        source->fetch = fetch_from_callback;
    }
    if (!source->fetch && !*settings->url.profile)
        TRY(try_environment(chosen, source));
    if (!source->fetch)
        TRY(try_profile(chosen, source));
    if (!source->fetch)
        TRY(credentials_use_container(source));
    if (!source->fetch)
        return FAIL(FLASHSTORE_INVALID,
                    "there are no credentials for the bucket %s: set AWS_ACCESS_KEY_ID and "
                    "AWS_SECRET_ACCESS_KEY, or put them in the AWS profile '%s'. Instance metadata "
                    "is never asked",
                    settings->url.bucket, chosen->place->name);
    return FLASHSTORE_OK;
}

flashstore_status credential_source_fetch(const credential_source *source, const bool *cancelled,
                                          s3_credentials *fetched)
{
    *fetched = (s3_credentials){.struct_size = sizeof *fetched};
    flashstore_status status = source->fetch(source, cancelled, fetched);
    if (status == FLASHSTORE_OK)
        status = credentials_tidy(fetched);
    if (status == FLASHSTORE_OK)
        return FLASHSTORE_OK;
    /* Any other status, such as "not found", would be taken to be about an object. */
    return FAIL(FLASHSTORE_IO, "cannot get credentials from %s: %s", source->name,
                flashstore_error_message());
}
