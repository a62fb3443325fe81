#include "backends/storage/s3/profile.h"

#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* [KIND NAME], or with an empty kind [NAME]. */
typedef struct section {
    const char *kind;
    text name;
} section;

static text trim(text some)
{
    return text_trimmed(some.start, some.length);
}

static bool is_header_of(text line, section wanted)
{
    text_split(&line, '[');
    text name = trim(text_split(&line, ']'));
    if (*wanted.kind && !text_is(text_split(&name, ' '), wanted.kind))
        return false;
    name = trim(name);
    if (name.length >= 2 && (*name.start == '"' || *name.start == '\''))
        name = (text){name.start + 1, name.length - 2};
    return name.length == wanted.name.length &&
           memcmp(name.start, wanted.name.start, name.length) == 0;
}

static bool is_key(text parent, text name, const char *key)
{
    char whole[128];
    snprintf(whole, sizeof whole, "%.*s%s%.*s", (int)parent.length, parent.start,
             parent.length ? "." : "", (int)name.length, name.start);
    return strcasecmp(whole, key) == 0;
}

/* As in Python's configparser, a name ends at the first '=' or ':'. */
static text split_off_name(text *line)
{
    const char *colon = memchr(line->start, ':', line->length);
    bool is_first = colon && !memchr(line->start, '=', (size_t)(colon - line->start));
    return trim(text_split(line, is_first ? ':' : '='));
}

/* Returns the section's last header, or NULL. The last line that sets the key wins. */
static const char *search_section(text file, section wanted, const char *key, text *found)
{
    bool inside = false;
    const char *header = NULL;
    text parent = text_of(NULL);
    size_t parent_indent = 0;
    while (file.length > 0) {
        text raw = text_split(&file, '\n'), line = trim(raw);
        size_t indent = (size_t)(line.start - raw.start);
        if (line.length == 0 || *line.start == '#' || *line.start == ';')
            continue;
        if (indent <= parent_indent || *line.start == '[')
            parent = text_of(NULL);
        if (*line.start == '[') {
            inside = is_header_of(line, wanted);
            header = inside ? line.start : header;
            continue;
        }
        text name = split_off_name(&line), value = trim(line);
        if (inside && is_key(parent, name, key))
            *found = value;
        if (value.length == 0 && parent.length == 0) {
            parent = name;
            parent_indent = indent;
        }
    }
    return header;
}

/* Returns whether the section is there. It inherits the keys of its file's [DEFAULT]. */
static bool search(text file, section wanted, const char *key, text *found)
{
    if (!search_section(file, wanted, key, found))
        return false;
    search_section(file, (section){"", text_of("DEFAULT")}, key, found);
    return search_section(file, wanted, key, found) != NULL;
}

/* Of [default] and [profile default], the later hides the other. */
static section config_section(text config, text name)
{
    section bare = {"", name}, usual = {"profile", name};
    if (!text_is(name, "default"))
        return usual;
    text unused;
    const char *bare_header = search_section(config, bare, "", &unused);
    const char *usual_header = search_section(config, usual, "", &unused);
    return bare_header && (!usual_header || bare_header > usual_header) ? bare : usual;
}

static bool search_profile(const profile *loaded, const char *key, text *found)
{
    text name = text_of(loaded->place->name), config = loaded->config.contents;
    bool seen = search(config, config_section(config, name), key, found);
    return search(loaded->credentials.contents, (section){"", name}, key, found) || seen;
}

text profile_find(const profile *loaded, const char *key)
{
    text found = text_of(NULL);
    search_profile(loaded, key, &found);
    return found;
}

bool profile_has(const profile *loaded, const char *key)
{
    text found = {0};
    search_profile(loaded, key, &found);
    return found.start != NULL;
}

text profile_setting(const profile *loaded, const char *variable, const char *key)
{
    text value = text_of_variable(variable);
    return value.length ? value : profile_find(loaded, key);
}

text profile_find_in_services(const profile *loaded, const char *key)
{
    text name = profile_find(loaded, "services"), found = text_of(NULL);
    if (name.length > 0)
        search(loaded->config.contents, (section){"services", name}, key, &found);
    return found;
}

flashstore_status path_from_setting(char path[PATH_MAX], text setting, const char *what)
{
    if (setting.length < 2 || memcmp(setting.start, "~/", 2) != 0)
        return text_copy(path, PATH_MAX, setting, what);
    text home = text_of_variable("HOME");
    struct passwd entry, *user = NULL;
    char strings[4096];
    if (home.length == 0 && getpwuid_r(getuid(), &entry, strings, sizeof strings, &user) == 0 &&
        user)
        home = text_of(user->pw_dir);
    TRY(text_copy(path, PATH_MAX, home, "HOME"));
    if (home.length == 0)
        return FLASHSTORE_OK;
    return text_copy(path + home.length, PATH_MAX - home.length,
                     (text){setting.start + 1, setting.length - 1}, what);
}

static flashstore_status locate_file(char path[PATH_MAX], const char *variable, const char *usual)
{
    text named = text_of_variable(variable);
    return path_from_setting(path, named.length ? named : text_of(usual), variable);
}

flashstore_status profile_locate(const char *name, profile_place *place)
{
    text chosen = *name ? text_of(name) : text_of_variable("AWS_DEFAULT_PROFILE");
    if (chosen.length == 0)
        chosen = text_of_variable("AWS_PROFILE");
    TRY(text_copy(place->name, sizeof place->name, chosen.length ? chosen : text_of("default"),
                  "AWS_PROFILE"));
    TRY(locate_file(place->config_path, "AWS_CONFIG_FILE", "~/.aws/config"));
    return locate_file(place->credentials_path, "AWS_SHARED_CREDENTIALS_FILE",
                       "~/.aws/credentials");
}

static flashstore_status read_if_there(const char *path, text_file *file)
{
    flashstore_status status = text_file_read(path, file);
    return status == FLASHSTORE_NOT_FOUND ? FLASHSTORE_OK : status;
}

flashstore_status profile_read_files(const profile_place *place, profile *loaded)
{
    *loaded = (profile){.place = place};
    TRY(read_if_there(place->config_path, &loaded->config));
    return read_if_there(place->credentials_path, &loaded->credentials);
}

flashstore_status profile_load(const profile_place *place, profile *loaded)
{
    TRY(profile_read_files(place, loaded));
    text unused;
    if (!search_profile(loaded, "", &unused) && strcmp(place->name, "default") != 0)
        return FAIL(FLASHSTORE_INVALID, "there is no AWS profile '%s' in '%s' or '%s'", place->name,
                    place->config_path, place->credentials_path);
    return FLASHSTORE_OK;
}

void profile_free(profile *loaded)
{
    text_file_free(&loaded->config);
    text_file_free(&loaded->credentials);
}
