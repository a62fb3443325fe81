#include "input/locations.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool join(const char *start, const char *end, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%s%s", start, end) < PATH_MAX;
}

bool location_folder(const char *location, char folder[PATH_MAX])
{
    size_t scheme_length = 0;
    while (isalnum((unsigned char)location[scheme_length]))
        scheme_length++;
    if (scheme_length == 0 || strncmp(location + scheme_length, "://", 3) != 0)
        return join(location, "", folder);
    return strncasecmp(location, "file://", 7) == 0 && join(location + 7, "", folder);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool location_of_authority(const flashstore_options *options, char location[PATH_MAX])
{
    const char *chosen = options->authority ? options->authority : variable("FLASHSTORE_AUTHORITY");
    if (chosen)
        return join(chosen, "", location);
    const char *state = variable("XDG_STATE_HOME");
    if (state && *state == '/')
        return join(state, "/flashstore", location);
    const char *home = variable("HOME");
    return home && join(home, "/.local/state/flashstore", location);
}
