#include "backends/authority/secret/secret_source.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "backends/http/text.h"
#include "support/secret.h"

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define LETTERS CAPITALS "abcdefghijklmnopqrstuvwxyz"
#define ALPHANUMERIC LETTERS DIGITS

/* Of all strings of 32 random hexadecimal digits, fewer than one in a million miss these. */
enum {
    MIN_CHARACTERS = 32,
    MAX_CHARACTERS = 1024,
    MIN_DIFFERENT_CHARACTERS = 8,
    MIN_FRESH_TRIPLES = 20,
    MAX_ODDS_OF_WORDS = 50000
};

bool secret_is_url(const char *location)
{
    return strncasecmp(text_of(location).start, SECRET_SCHEME, strlen(SECRET_SCHEME)) == 0;
}

/* A secret in base64 can start with a slash. */
static bool is_path(const char *source)
{
    bool looks_random = strlen(source) >= MIN_CHARACTERS && strpbrk(source, CAPITALS) &&
                        !source[strspn(source, ALPHANUMERIC "+/=")];
    return secret_source_is_file(source) && (!looks_random || access(source, F_OK) == 0);
}

static bool is_variable(const char *source)
{
    return *source && !source[strspn(source, CAPITALS DIGITS "_")] &&
           (strlen(source) < MIN_CHARACTERS || strchr(source, '_'));
}

flashstore_status secret_url_parse(const char *location, char **source)
{
    text typed = text_of(location);
    *source = strndup(typed.start + strlen(SECRET_SCHEME), typed.length - strlen(SECRET_SCHEME));
    if (!*source)
        return FAIL_NO_MEMORY();
    if (is_path(*source) || is_variable(*source))
        return FLASHSTORE_OK;
    free(*source);
    *source = NULL;
    return FAIL(FLASHSTORE_INVALID,
                "secret:// takes the place of a secret, never the secret itself: write "
                "secret:///PATH or secret://./PATH for a file that exists, or secret://NAME for a "
                "variable whose name is in capitals");
}

/* White space is no part of a secret, since tools wrap long lines and end them in different ways.
 * Nor is what UTF-16 adds to ASCII. Returns what is wrong with it, or NULL. */
static const char *gather(text given, char secret[MAX_CHARACTERS + 1])
{
    bool is_wide = given.length >= 2 && (memcmp(given.start, "\xff\xfe", 2) == 0 ||
                                         memcmp(given.start, "\xfe\xff", 2) == 0);
    size_t length = 0;
    for (size_t i = is_wide ? 2 : 0; i < given.length; i++) {
        uint8_t character = (uint8_t)given.start[i];
        if (character == ' ' || (character >= '\t' && character <= '\r') || (is_wide && !character))
            continue;
        if (character < ' ' || character > '~')
            return "is not ASCII text";
        if (length == MAX_CHARACTERS)
            return "has over 1,024 characters";
        secret[length++] = (char)character;
    }
    return NULL;
}

/* Whether the three characters from `at` on neither repeat earlier ones nor count up or down. */
static bool is_fresh_triple(const char *secret, size_t at)
{
    const char *triple = secret + at;
    int step = triple[1] - triple[0];
    return (abs(step) > 1 || triple[2] - triple[1] != step) && !memmem(secret, at + 2, triple, 3);
}

/* For each of a to z, the letters that follow it most often in English words, in that order. */
static const char *const followers[] = {
    "tlrncsidbmpg", "leuaiorsjyct", "oetahlkiurcs", "eisaoudlrybg", "rsdncatlxmpf", "ioefarlutysp",
    "eirhanuslogp", "eaoitrsumyln", "notcslemvbgd", "euoawspc",     "esipnuawgldr", "eialoysutdfm",
    "eapiobmusnlt", "tgsedcaoiuvf", "nrmuptdlcswv", "realotpiusyh", "uwes",         "eiaostrmydcu",
    "teisuhpoacly", "eiharsoytulc", "tnsrlmbepaci", "eiaomlcxfpu",  "iaheorsnlwtd", "pteciaxyhosd",
    "pstoinemrwca", "eaizofylp"};

static bool is_among(char character, const char *characters)
{
    return strchr(characters, character);
}

/* How many times likelier `next` is to follow `first` in English than in random text. A capital
 * after a small letter starts a new word, and words seldom have a letter after a digit. */
static double odds_of_pair(char first, char next)
{
    if (is_among(first, DIGITS) && is_among(next, LETTERS))
        return 0.25;
    if (!is_among(first, LETTERS) || !is_among(next, LETTERS) ||
        (!is_among(first, CAPITALS) && is_among(next, CAPITALS)))
        return 1;
    double share = 0.2;
    for (const char *each = followers[(first | ' ') - 'a']; *each; each++, share *= 0.8)
        if (*each == (next | ' '))
            return share * 26;
    return 0.1;
}

static bool looks_like_words(const char *secret)
{
    double odds = 1;
    for (const char *at = secret; at[1]; at++)
        odds *= odds_of_pair(at[0], at[1]);
    return odds > MAX_ODDS_OF_WORDS || !(strpbrk(secret, DIGITS) || strpbrk(secret + 1, CAPITALS));
}

/* Whoever has the storage can test guesses at full speed. No test can show that a secret is random;
 * these catch what people make up. */
static const char *find_weakness(const char *secret)
{
    size_t length = strlen(secret), different = 0, fresh = 0;
    if (length < MIN_CHARACTERS)
        return length ? "is weak, with under 32 characters" : "is empty";
    for (size_t i = 0; i < length; i++) {
        different += !memchr(secret, secret[i], i);
        fresh += i + 3 <= length && is_fresh_triple(secret, i);
    }
    if (different < MIN_DIFFERENT_CHARACTERS || fresh < MIN_FRESH_TRIPLES)
        return "is weak, since it follows a pattern";
    return looks_like_words(secret) ? "is weak, since it looks like words" : NULL;
}

static flashstore_status hash_if_strong(const char *source, text given, uint8_t hash[DIGEST_BYTES])
{
    char secret[MAX_CHARACTERS + 1] = "";
    const char *problem = gather(given, secret);
    if (!problem)
        problem = find_weakness(secret);
    flashstore_status status =
        problem ? FAIL(FLASHSTORE_INVALID,
                       "the secret in %s %s: give the store's own or, for a new store, make one "
                       "with 'openssl rand -hex 32'",
                       source, problem)
                : digest_of(secret, strlen(secret), hash);
    secret_wipe(secret, sizeof secret);
    return status;
}

flashstore_status secret_source_read(const char *source, uint8_t hash[DIGEST_BYTES])
{
    if (!secret_source_is_file(source))
        return secure_getenv(source)
                   ? hash_if_strong(source, text_of_variable(source), hash)
                   : FAIL(FLASHSTORE_NO_KEY, "there is no secret: the variable %s is not set",
                          source);
    text_file file;
    if (text_file_read(source, &file) != FLASHSTORE_OK)
        return FAIL(FLASHSTORE_NO_KEY, "there is no secret: %s", flashstore_error_message());
    flashstore_status status = hash_if_strong(source, file.contents, hash);
    text_file_free(&file);
    return status;
}
