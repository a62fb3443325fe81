#include "tests/fuzz/backends/simulated_server.h"

#include <stdarg.h>

#include "backends/http/libcurl.h"
#include "backends/http/retry.h"

typedef struct transfer {
    curl_write_callback take_header, take_body;
    curl_read_callback give_body;
    void *context;
    bool uploads;
    long status;
} transfer;

static fuzz_bytes answers_left;

void server_will_answer(fuzz_bytes answers)
{
    answers_left = answers;
}

static CURL *easy_init(void)
{
    return calloc(1, sizeof(transfer));
}

static void easy_reset(CURL *handle)
{
    *(transfer *)handle = (transfer){0};
}

static CURLcode easy_setopt(CURL *handle, CURLoption option, ...)
{
    transfer *self = handle;
    va_list value;
    va_start(value, option);
    if (option == CURLOPT_HEADERFUNCTION)
        self->take_header = va_arg(value, curl_write_callback);
    if (option == CURLOPT_WRITEFUNCTION)
        self->take_body = va_arg(value, curl_write_callback);
    if (option == CURLOPT_READFUNCTION)
        self->give_body = va_arg(value, curl_read_callback);
    if (option == CURLOPT_WRITEDATA)
        self->context = va_arg(value, void *);
    if (option == CURLOPT_URL)
        require(!strpbrk(va_arg(value, const char *), "\r\n #"));
    self->uploads |= option == CURLOPT_UPLOAD;
    va_end(value);
    return CURLE_OK;
}

static CURLcode easy_getinfo(CURL *handle, CURLINFO what, ...)
{
    require(what == CURLINFO_RESPONSE_CODE);
    va_list place;
    va_start(place, what);
    *va_arg(place, long *) = ((transfer *)handle)->status;
    va_end(place);
    return CURLE_OK;
}

static void send_headers(transfer *self, fuzz_bytes *answer)
{
    for (size_t length = 2; length > 1 && answer->size > 0;) {
        const uint8_t *end = memchr(answer->data, '\n', answer->size);
        length = end ? (size_t)(end + 1 - answer->data) : answer->size;
        self->take_header((char *)answer->data, 1, length, self->context);
        *answer = (fuzz_bytes){answer->data + length, answer->size - length};
    }
}

static CURLcode perform(CURL *handle)
{
    transfer *self = handle;
    if (answers_left.size == 0)
        return CURLE_COULDNT_CONNECT;
    for (char sent[256]; self->uploads && self->give_body(sent, 1, sizeof sent, self->context);)
        continue;
    fuzz_bytes answer = fuzz_next_part(&answers_left);
    const char *start = fuzz_string(answer);
    if (strncmp(start, "HTTP/1.1 ", 9) != 0 || strspn(start + 9, "0123456789") != 3)
        return CURLE_WEIRD_SERVER_REPLY;
    self->status = strtol(start + 9, NULL, 10);
    send_headers(self, &answer);
    for (size_t done = 0, size; (size = (answer.size - done + 1) / 2); done += size)
        if (self->take_body((char *)answer.data + done, 1, size, self->context) != size)
            return CURLE_WRITE_ERROR;
    return CURLE_OK;
}

typedef struct driver {
    CURL *handle;
    CURLMsg end;
} driver;

static CURLM *multi_init(void)
{
    return calloc(1, sizeof(driver));
}

static CURLMcode multi_cleanup(CURLM *multi)
{
    free(multi);
    return CURLM_OK;
}

static CURLMcode note_handle(CURLM *multi, CURL *handle)
{
    ((driver *)multi)->handle = handle;
    return CURLM_OK;
}

static CURLMcode multi_perform(CURLM *multi, int *running)
{
    driver *self = multi;
    self->end.data.result = perform(self->handle);
    *running = 0;
    return CURLM_OK;
}

static CURLMsg *multi_info_read(CURLM *multi, int *unread)
{
    *unread = 0;
    return &((driver *)multi)->end;
}

static const char *easy_strerror(CURLcode code)
{
    (void)code;
    return "a simulated failure";
}

/* Dates are libcurl's to parse. Here they are seconds, up to the year 30,000. */
static time_t parse_date(const char *date, const time_t *unused)
{
    (void)unused;
    return strtoll(date, NULL, 10) % 900000000000;
}

static struct curl_slist *slist_append(struct curl_slist *list, const char *line)
{
    require(!strpbrk(line, "\r\n"));
    struct curl_slist *first = fuzz_allocate(sizeof *first);
    *first = (struct curl_slist){fuzz_string((fuzz_bytes){(uint8_t *)line, strlen(line)}), list};
    return first;
}

static void slist_free_all(struct curl_slist *list)
{
    (void)list;
}

struct libcurl libcurl = {.easy_cleanup = free,
                          .easy_getinfo = easy_getinfo,
                          .easy_init = easy_init,
                          .easy_reset = easy_reset,
                          .easy_setopt = easy_setopt,
                          .easy_strerror = easy_strerror,
                          .getdate = parse_date,
                          .multi_add_handle = note_handle,
                          .multi_cleanup = multi_cleanup,
                          .multi_info_read = multi_info_read,
                          .multi_init = multi_init,
                          .multi_perform = multi_perform,
                          .multi_remove_handle = note_handle,
                          .slist_append = slist_append,
                          .slist_free_all = slist_free_all};

flashstore_status libcurl_load(void)
{
    return FLASHSTORE_OK;
}

/* Without the pause. */
bool __wrap_retry_after(retry *tries)
{
    tries->failures++;
    return answers_left.size > 0;
}
