#include "backends/http/url.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static bool parse_ipv6(const char *host, struct in6_addr *address)
{
    char bare[INET6_ADDRSTRLEN];
    size_t length = strlen(host);
    if (host[0] != '[' || host[length - 1] != ']' || length - 2 >= sizeof bare)
        return false;
    snprintf(bare, sizeof bare, "%.*s", (int)length - 2, host + 1);
    return inet_pton(AF_INET6, bare, address) == 1;
}

bool http_host_is_address(const char *host)
{
    struct in6_addr address;
    return inet_pton(AF_INET, host, &address) == 1 || parse_ipv6(host, &address);
}

bool http_host_is_loopback(const char *host)
{
    struct in_addr old;
    struct in6_addr new;
    if (inet_pton(AF_INET, host, &old) == 1)
        return ntohl(old.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (parse_ipv6(host, &new))
        return IN6_IS_ADDR_LOOPBACK(&new);
    const char *dot = strrchr(host, '.');
    return strcmp(dot ? dot + 1 : host, "localhost") == 0;
}

/* These return what follows, or NULL. */
static const char *take_host(const char *text, http_url *url)
{
    size_t length = *text == '[' ? strcspn(text, "]") + 1 : strspn(text, ALPHANUMERIC ".-_");
    if (length == 0 || length >= sizeof url->host || length > strlen(text))
        return NULL;
    for (size_t i = 0; i < length; i++)
        url->host[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    return *text != '[' || http_host_is_address(url->host) ? text + length : NULL;
}

static const char *take_port(const char *text, http_url *url)
{
    unsigned long usual = url->tls ? 443 : 80, port = usual;
    if (*text == ':') {
        size_t digits = strspn(++text, "0123456789");
        port = digits ? strtoul(text, NULL, 10) : 0;
        text += digits;
    }
    if (port == 0 || port > UINT16_MAX)
        return NULL;
    snprintf(url->authority, sizeof url->authority, port == usual ? "%s" : "%s:%lu", url->host,
             port);
    return text;
}

static bool take_path(const char *text, http_url *url)
{
    size_t length = strlen(text);
    if ((*text && *text != '/') || length >= sizeof url->path ||
        strspn(text, ALPHANUMERIC "-._~%!$&'()*+,;=:@/?") != length)
        return false;
    memcpy(url->path, text, length + 1);
    return true;
}

flashstore_status http_url_parse(const char *what, const char *text, http_url *url)
{
    *url = (http_url){.tls = strncasecmp(text, "http://", strlen("http://")) != 0};
    const char *rest = text;
    if (!url->tls || strncasecmp(text, "https://", strlen("https://")) == 0)
        rest = strchr(text, ':') + strlen("://");
    if ((rest = take_host(rest, url)) && (rest = take_port(rest, url)) && take_path(rest, url))
        return FLASHSTORE_OK;
    if (strchr(text, '@'))
        return FAIL(FLASHSTORE_INVALID, "%s holds a user name or password: leave that out", what);
    return FAIL(FLASHSTORE_INVALID, "%s is '%.300s': write https://HOST or http://HOST:PORT", what,
                text);
}

char *url_escape(char *escaped, const char *text, const char *kept)
{
    char *end = escaped;
    for (; *text; text++) {
        if (strchr(ALPHANUMERIC "-._~", *text) || strchr(kept, *text))
            *end++ = *text;
        else
            end += snprintf(end, 4, "%%%02X", (uint8_t)*text);
    }
    *end = '\0';
    return escaped;
}

void url_unescape(char *text)
{
    char *end = text;
    for (; *text; text++) {
        long byte = 0;
        if (*text == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2]))
            byte = strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
        *end++ = (char)(byte ? byte : *text);
        text += byte ? 2 : 0;
    }
    *end = '\0';
}
