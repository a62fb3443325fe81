/* Which source of credentials the settings mean, in botocore's order. Where botocore would use one
 * that is not here, the choice fails: going on would act as someone whom the user did not choose.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/storage/s3/credentials/fields.h"
#include "backends/storage/s3/credentials/sts.h"
#include "support/array.h"

#define COPY_KEY(field, from, key) text_copy(field, sizeof(field), profile_find(from, key), key)

static flashstore_status refuse(const profile *chosen, const char *need)
{
    const char *name = chosen->place->name;
    return FAIL(FLASHSTORE_UNSUPPORTED,
                "the AWS profile '%s' needs %s, which flashstore lacks: use another that has "
                "'credential_process = aws configure export-credentials --profile %s'",
                name, need, name);
}

static flashstore_status try_variables(credential_source *source)
{
    text id = text_of_variable("AWS_ACCESS_KEY_ID");
    text secret = text_of_variable("AWS_SECRET_ACCESS_KEY");
    text token = text_of_variable("AWS_SECURITY_TOKEN");
    if (!id.length != !secret.length)
        return FAIL(FLASHSTORE_INVALID,
                    "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set: set both");
    if (!id.length)
        return FLASHSTORE_OK;
    return credentials_use_fixed(
        id, secret, token.length ? token : text_of_variable("AWS_SESSION_TOKEN"), source);
}

/* A variable hides the key even if it is empty. */
static text variable_or_key(const profile *chosen, bool with_variables, const char *variable,
                            const char *key)
{
    return with_variables && secure_getenv(variable) ? text_of_variable(variable)
                                                     : profile_find(chosen, key);
}

static flashstore_status try_web_identity(const profile *chosen, bool with_variables,
                                          credential_source *source)
{
    text path = variable_or_key(chosen, with_variables, "AWS_WEB_IDENTITY_TOKEN_FILE",
                                "web_identity_token_file");
    text arn = variable_or_key(chosen, with_variables, "AWS_ROLE_ARN", "role_arn");
    text session =
        variable_or_key(chosen, with_variables, "AWS_ROLE_SESSION_NAME", "role_session_name");
    sts_role *role = &source->web_role;
    if (!path.length)
        return FLASHSTORE_OK;
    if (!arn.length)
        return FAIL(FLASHSTORE_INVALID, "a web identity token needs a role: set AWS_ROLE_ARN, or "
                                        "role_arn beside web_identity_token_file");
    TRY(path_from_setting(source->token_path, path, "the web identity token's path"));
    TRY(text_copy(role->arn, sizeof role->arn, arn, "the role's ARN"));
    snprintf(source->name, sizeof source->name, "the web identity of %.250s", role->arn);
    source->fetch = sts_trade_web_identity;
    return text_copy(role->session_name, sizeof role->session_name, session,
                     "the role's session name");
}

/* All but the roles that it assumes with other credentials. */
static flashstore_status try_profile(const profile *chosen, bool with_variables,
                                     credential_source *source)
{
    TRY(try_web_identity(chosen, with_variables, source));
    if (source->fetch)
        return FLASHSTORE_OK;
    if (profile_has(chosen, "sso_role_name") || profile_has(chosen, "sso_account_id"))
        return refuse(chosen, "single sign-on");
    source->place = *chosen->place;
    if (profile_has(&(profile){chosen->place, .credentials = chosen->credentials},
                    "aws_access_key_id")) {
        *source->place.config_path = '\0';
        credentials_use_file(source);
    } else if (profile_has(chosen, "login_session")) {
        return refuse(chosen, "the session of 'aws login'");
    } else if (profile_has(chosen, "credential_process")) {
        return credentials_use_process(profile_find(chosen, "credential_process"), source);
    } else if (profile_has(chosen, "aws_access_key_id")) {
        *source->place.credentials_path = '\0';
        credentials_use_file(source);
    }
    return FLASHSTORE_OK;
}

static bool assumes_role(const profile *chosen)
{
    return profile_has(chosen, "role_arn") && !profile_has(chosen, "web_identity_token_file");
}

static flashstore_status add_role(const profile *chosen, credential_source *source)
{
    const char *name = chosen->place->name;
    if (profile_has(chosen, "source_profile") == profile_has(chosen, "credential_source"))
        return FAIL(FLASHSTORE_INVALID,
                    "the AWS profile '%s' names a role: give it exactly one of source_profile, "
                    "credential_source and web_identity_token_file",
                    name);
    if (profile_has(chosen, "mfa_serial"))
        return refuse(chosen, "a prompt for its MFA code");
    if (source->role_count == COUNT_OF(source->roles))
        return FAIL(FLASHSTORE_INVALID,
                    "source_profile leads in a circle, or through over %d roles, at the AWS "
                    "profile '%s'",
                    MAX_CHAINED_ROLES, name);
    sts_role *role = &source->roles[source->role_count++];
    TRY(COPY_KEY(role->arn, chosen, "role_arn"));
    TRY(COPY_KEY(role->session_name, chosen, "role_session_name"));
    TRY(COPY_KEY(role->external_id, chosen, "external_id"));
    return COPY_KEY(role->duration_seconds, chosen, "duration_seconds");
}

/* The settings of the instance metadata are those of the `first` profile in the chain. */
static flashstore_status use_named_source(const profile *first, const profile *chosen,
                                          credential_source *source)
{
    text named = profile_find(chosen, "credential_source");
    if (text_is_word(named, "Ec2InstanceMetadata"))
        TRY(credentials_use_instance(first, true, source));
    else if (text_is_word(named, "Environment"))
        TRY(try_variables(source));
    else if (text_is_word(named, "EcsContainer"))
        TRY(credentials_use_container(source));
    if (!source->fetch)
        return FAIL(FLASHSTORE_INVALID,
                    "the credential_source of the AWS profile '%s' gives no credentials: it must "
                    "be Environment or EcsContainer, with their variables set, or "
                    "Ec2InstanceMetadata, with AWS_EC2_METADATA_DISABLED not true",
                    chosen->place->name);
    return FLASHSTORE_OK;
}

/* A source profile's keys come before its own role, so the first profile may name itself. */
static flashstore_status follow_roles(const profile *first, credential_source *source)
{
    profile_place place = *first->place;
    profile current = {&place, first->config, first->credentials};
    do {
        TRY(add_role(&current, source));
        if (profile_has(&current, "credential_source"))
            return use_named_source(first, &current, source);
        TRY(COPY_KEY(place.name, &current, "source_profile"));
    } while (assumes_role(&current) &&
             ((source->role_count > 1 && strcmp(place.name, first->place->name) == 0) ||
              !(profile_has(&current, "aws_access_key_id") ||
                profile_has(&current, "aws_secret_access_key"))));
    TRY(try_profile(&current, false, source));
    if (!source->fetch)
        return FAIL(FLASHSTORE_INVALID,
                    "the AWS profile '%s' leads to the source_profile '%s', which is missing or "
                    "has no credentials",
                    first->place->name, place.name);
    return FLASHSTORE_OK;
}

static flashstore_status try_boto_file(text path, credential_source *source)
{
    profile_place *place = &source->place;
    *place = (profile_place){.name = "Credentials"};
    TRY(path_from_setting(place->credentials_path, path, "BOTO_CONFIG"));
    profile loaded;
    flashstore_status status = profile_read_files(place, &loaded);
    if (status == FLASHSTORE_OK && profile_has(&loaded, "aws_access_key_id")) {
        credentials_use_file(source);
        snprintf(source->name, sizeof source->name, "%.300s", place->credentials_path);
    }
    profile_free(&loaded);
    return status;
}

static flashstore_status try_files_of_older_tools(credential_source *source)
{
    if (text_of_variable("AWS_CREDENTIAL_FILE").length)
        return FAIL(FLASHSTORE_UNSUPPORTED, "flashstore does not read AWS_CREDENTIAL_FILE: unset "
                                            "it, or put its keys in an AWS profile");
    if (secure_getenv("BOTO_CONFIG"))
        return try_boto_file(text_of_variable("BOTO_CONFIG"), source);
    TRY(try_boto_file(text_of("/etc/boto.cfg"), source));
    return source->fetch ? FLASHSTORE_OK : try_boto_file(text_of("~/.boto"), source);
}

static flashstore_status try_each(const profile *chosen, credential_source *source)
{
    bool with_variables = !*source->settings->url.profile;
    if (with_variables)
        TRY(try_variables(source));
    if (!source->fetch && assumes_role(chosen))
        return follow_roles(chosen, source);
    if (!source->fetch)
        TRY(try_profile(chosen, with_variables, source));
    if (!source->fetch)
        TRY(try_files_of_older_tools(source));
    if (!source->fetch)
        TRY(credentials_use_container(source));
    if (!source->fetch)
        TRY(credentials_use_instance(chosen, false, source));
    if (!source->fetch)
        return FAIL(FLASHSTORE_INVALID,
                    "there are no credentials for the bucket %s: set AWS_ACCESS_KEY_ID and "
                    "AWS_SECRET_ACCESS_KEY, or put them in the AWS profile '%s'. To use an EC2 "
                    "instance's role, set AWS_EC2_METADATA_DISABLED=false",
                    source->settings->url.bucket, chosen->place->name);
    return FLASHSTORE_OK;
}

flashstore_status credential_source_choose(const s3_settings *settings, const profile *chosen,
                                           const flashstore_s3_options *options,
                                           credential_source *source)
{
    source->settings = settings;
    if (options && options->refresh) {
        credentials_use_callback(options, source);
        return FLASHSTORE_OK;
    }
    TRY(try_each(chosen, source));
    if (source->role_count > 0) {
        char first[sizeof source->name];
        memcpy(first, source->name, sizeof first);
        snprintf(source->name, sizeof source->name, "the role %.200s, by way of %.320s",
                 source->roles->arn, first);
    }
    if (source->role_count > 0 || *source->web_role.arn)
        return s3_settings_find_sts(settings, chosen, &source->sts);
    return FLASHSTORE_OK;
}
