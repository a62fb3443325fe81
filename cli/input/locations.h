/* The local folders that STORE and --authority stand for. */
#ifndef CLI_INPUT_LOCATIONS_H
#define CLI_INPUT_LOCATIONS_H

#include <flashstore/flashstore.h>
#include <limits.h>

/* False if the location is not a local folder. */
bool location_folder(const char *location, char folder[PATH_MAX]);

/* The authority that `options` select, by the defaults that store.h states. False if there is no
 * way to tell. */
bool location_of_authority(const flashstore_options *options, char location[PATH_MAX]);

#endif
