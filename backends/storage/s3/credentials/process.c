/* A profile's credential_process: a shell command that prints JSON. */
#include <stdio.h>

#include "backends/http/command.h"
#include "backends/storage/s3/credentials/fields.h"

static flashstore_status fetch(const credential_source *source, const bool *cancelled,
                               s3_credentials *fetched)
{
    text_file output;
    TRY(command_output(source->command, source->settings->url.timeout_seconds, cancelled, &output));
    flashstore_status status = credentials_from_json(fetched, output.contents);
    text_file_free(&output);
    return status;
}

flashstore_status credentials_use_process(text command, credential_source *source)
{
    snprintf(source->name, sizeof source->name, "the credential_process of the AWS profile '%s'",
             source->place.name);
    source->fetch = fetch;
    return text_copy(source->command, sizeof source->command, command, "credential_process");
}
