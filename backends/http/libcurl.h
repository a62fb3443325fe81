/* The functions of libcurl, without their curl_ prefix. */
#ifndef BACKENDS_HTTP_LIBCURL_H
#define BACKENDS_HTTP_LIBCURL_H

#include <curl/curl.h>

#include "support/error.h"

/* clang-format off */
#define LIBCURL_FUNCTIONS(X) \
    X(easy_cleanup) X(easy_getinfo) X(easy_init) X(easy_reset) X(easy_setopt) X(easy_strerror) \
    X(getdate) X(global_init) X(multi_add_handle) X(multi_cleanup) X(multi_info_read) \
    X(multi_init) X(multi_perform) X(multi_poll) X(multi_remove_handle) X(slist_append) \
    X(slist_free_all)
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define LIBCURL_POINTER(name) __typeof__(curl_##name) *name;

/* Filled once libcurl_load() has succeeded. */
extern struct libcurl {
    LIBCURL_FUNCTIONS(LIBCURL_POINTER)
    /* The system's certificate authorities, or NULL if this is the system's libcurl, which knows.
     */
    const char *system_ca_file;
} libcurl;

/* Thread-safe, and quick after the first call. */
MUST_CHECK flashstore_status libcurl_load(void);

#endif
