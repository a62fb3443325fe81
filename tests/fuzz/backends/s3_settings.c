/* An s3:// URL, a machine's settings, and the answers of whoever hands out credentials. With what
 * they come to, a request is signed. */
#include "backends/storage/s3/client.h"
#include "tests/fuzz/backends/simulated_machine.h"
#include "tests/fuzz/backends/simulated_server.h"

static flashstore_status sign_request(const s3_settings *settings, const profile *chosen)
{
    credential_source *source = fuzz_allocate(sizeof *source);
    s3_attempt attempt = {settings, .call = &(s3_call){.verb = S3_DELETE, .key = "key"}};
    TRY(credential_source_choose(settings, chosen, NULL, source));
    TRY(credential_source_fetch(source, NULL, &attempt.credentials));
    void *connection = NULL;
    flashstore_status status = s3_curl_client.perform(&connection, &attempt, &(s3_reply){0});
    s3_curl_client.disconnect(connection);
    return status;
}

static flashstore_status use(const char *typed, profile *chosen)
{
    s3_url url;
    profile_place *place = fuzz_allocate(sizeof *place);
    s3_settings settings;
    TRY(s3_url_parse(typed, &url));
    TRY(profile_locate(url.profile, place));
    TRY(profile_load(place, chosen));
    TRY(s3_settings_read(&url, chosen, &settings));
    return sign_request(&settings, chosen);
}

bool fuzz_one(fuzz_bytes input)
{
    const char *url = fuzz_string(fuzz_next_part(&input));
    machine_take(&input);
    server_will_answer(input);
    profile chosen = {0};
    bool accepted = use(url, &chosen) == FLASHSTORE_OK;
    profile_free(&chosen);
    return accepted;
}

#define SERVER "http://127.0.0.1:9"
#define START "s3://bucket/prefix" NEXT "HOME=/h\nAWS_ENDPOINT_URL=" SERVER "\n"
#define JSON                                                                                       \
    "{\"Version\":1,\"AccessKeyId\":\"a\",\"SecretAccessKey\":\"s\",\"Token\":\"t\","              \
    "\"Expiration\":\"2030-01-02T03:04:05.678+01:00\"}"
#define STS "AssumeRoleWithWebIdentity"

void fuzz_make_seeds(void)
{
    fuzz_seed_text(START "AWS_ACCESS_KEY_ID=a\nAWS_SECRET_ACCESS_KEY=s\nAWS_SESSION_TOKEN=t\n"
                         "AWS_REGION=cn-north-1\nAWS_CA_BUNDLE=~/ca");
    fuzz_seed_text("s3://b?profile=p" NEXT "HOME=/h" NEXT
                   "\xef\xbb\xbf[default]\r\n# note\r\n[profile \"p\"]\nregion = r\nservices=s\n"
                   "s3 =\n addressing_style = virtual\n[services s]\ns3 =\n"
                   " endpoint_url = http://localhost:9/x" NEXT
                   "[p]\naws_access_key_id=a\naws_secret_access_key = s\naws_session_token=t");
    fuzz_seed_text(START NEXT "[default]\ncredential_process = print" NEXT JSON);
    fuzz_seed_text(START "AWS_CONTAINER_CREDENTIALS_FULL_URI=" SERVER "/c\n"
                         "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=/t" NEXT NEXT
                         "token" NEXT ANSWER(200, JSON));
    fuzz_seed_text(START NEXT
                   "[default]\nweb_identity_token_file=~/t\nrole_arn=r\nrole_session_name=n" NEXT
                   "token" NEXT ANSWER(503, "<Error><Code>c</Code></Error>") NEXT ANSWER(
                       200, "<" STS "Response><" STS "Result><Credentials><AccessKeyId>a"
                            "</AccessKeyId><SecretAccessKey>s</SecretAccessKey><Expiration>"
                            "2030-01-02T03:04:05Z</Expiration></Credentials></" STS "Result></" STS
                            "Response>"));
    fuzz_seed_text(START NEXT
                   "[DEFAULT]\nexternal_id: e\n[profile "
                   "default]\nrole_arn=r\nsource_profile=p\nduration_seconds=900" NEXT
                   "[p]\naws_access_key_id=a\naws_secret_access_key=s" NEXT ANSWER(
                       200, "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>b</"
                            "AccessKeyId><SecretAccessKey>t</SecretAccessKey></Credentials></"
                            "AssumeRoleResult></AssumeRoleResponse>"));
}
