#include "backends/storage/s3/credentials/source.h"

#include <stdio.h>
#include <string.h>

#include "backends/storage/s3/credentials/fields.h"
#include "backends/storage/s3/credentials/sts.h"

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
                                 profile_find(&current, profile_has(&current, "aws_security_token")
                                                            ? "aws_security_token"
                                                            : "aws_session_token"));
    profile_free(&current);
    return status;
}

void credentials_use_callback(const flashstore_s3_options *options, credential_source *source)
{
    snprintf(source->name, sizeof source->name, "the refresh callback");
    source->options = *options;
    source->fetch = fetch_from_callback;
}

flashstore_status credentials_use_fixed(text id, text secret, text token, credential_source *source)
{
    snprintf(source->name, sizeof source->name, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    source->fetch = fetch_fixed;
    return credentials_set(&source->fixed, id, secret, token);
}

void credentials_use_file(credential_source *source)
{
    snprintf(source->name, sizeof source->name, "the AWS profile '%s'", source->place.name);
    source->fetch = fetch_from_profile;
}

static flashstore_status fetch_and_assume_roles(const credential_source *source,
                                                const bool *cancelled, s3_credentials *fetched)
{
    TRY(source->fetch(source, cancelled, fetched));
    for (size_t i = source->role_count; i-- > 0;) {
        TRY(credentials_tidy(fetched));
        TRY(sts_assume_role(source, &source->roles[i], cancelled, fetched));
    }
    return credentials_tidy(fetched);
}

flashstore_status credential_source_fetch(const credential_source *source, const bool *cancelled,
                                          s3_credentials *fetched)
{
    *fetched = (s3_credentials){.struct_size = sizeof *fetched};
    if (fetch_and_assume_roles(source, cancelled, fetched) == FLASHSTORE_OK)
        return FLASHSTORE_OK;
    /* Any other status, such as "not found", would be taken to be about an object. */
    return FAIL(FLASHSTORE_IO, "cannot get credentials from %s: %s", source->name,
                flashstore_error_message());
}
