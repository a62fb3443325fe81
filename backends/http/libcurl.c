#include "backends/http/libcurl.h"

#include <pthread.h>
#include <unistd.h>

#include "support/array.h"
#include "support/shared_library.h"

#define WANT(name) {"curl_" #name, &libcurl.name},

#ifdef BUNDLED_CURL
static const char *const bundled_file = BUNDLED_CURL;
#else
static const char *const bundled_file = NULL;
#endif

struct libcurl libcurl;

static kept_error load_error;

static const char *find_system_ca_file(void)
{
    static const char *const files[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Arch */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Red Hat, Fedora, Amazon Linux */
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* their older name */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
        "/etc/ssl/cert.pem",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (access(files[i], R_OK) == 0)
            return files[i];
    return files[0]; /* for libcurl's error to name */
}

static flashstore_status load(void)
{
    static const library_function wanted[] = {LIBCURL_FUNCTIONS(WANT)};
    TRY(shared_library_load(bundled_file ? bundled_file : "libcurl.so.4",
                            bundled_file ? "libstdc++6" : "libcurl4", wanted, COUNT_OF(wanted)));
    if (bundled_file)
        libcurl.system_ca_file = find_system_ca_file();
    CURLcode code = libcurl.global_init(CURL_GLOBAL_DEFAULT);
    if (code != CURLE_OK)
        return FAIL(FLASHSTORE_IO, "libcurl cannot start: %s", libcurl.easy_strerror(code));
    return FLASHSTORE_OK;
}

static void load_once(void)
{
    error_keep(&load_error, load());
}

flashstore_status libcurl_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    return error_raise(&load_error);
}
