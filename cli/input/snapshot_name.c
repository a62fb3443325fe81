#include "input/snapshot_name.h"

#include "input/numbers.h"

#include <string.h>

static bool is_number(const char *text)
{
    return *text && !text[strspn(text, DECIMAL_DIGITS)];
}

static bool ends_like_a_generation(const char *text)
{
    const char *at = strrchr(text, '@');
    return at && (is_number(at + 1) || strcmp(at + 1, "latest") == 0);
}

flashstore_status snapshot_name_parse(const char *typed, snapshot_name *name)
{
    *name = (snapshot_name){.typed = typed, .generation = FLASHSTORE_LATEST};
    const char *at = strrchr(typed, '@');
    name->has_generation = ends_like_a_generation(typed);
    if (at && is_number(at + 1) && (!parse_count(at + 1, &name->generation) || !name->generation))
        return FAIL_USAGE("%s cannot be a generation: they count from 1, and the newest is @latest",
                          at);

    size_t length = at && name->has_generation ? (size_t)(at - typed) : strlen(typed);
    if (length == 0)
        return FAIL_USAGE("\"%s\" names no lineage: write LINEAGE%s", typed, typed);
    if (length >= sizeof name->lineage)
        return FAIL_USAGE("a lineage's name has at most %d bytes, not %zu",
                          FLASHSTORE_MAX_LINEAGE_NAME_BYTES, length);
    memcpy(name->lineage, typed, length);
    return FLASHSTORE_OK;
}

static bool lineage_exists(flashstore *store, const char *lineage)
{
    flashstore_listing *listing;
    if (flashstore_list(store, lineage, &listing) != FLASHSTORE_OK)
        return false;
    bool exists = flashstore_listing_count(listing) > 0;
    flashstore_listing_close(listing);
    return exists;
}

flashstore_status snapshot_name_open(const snapshot_name *name, flashstore *store,
                                     flashstore_snapshot **snapshot)
{
    /* Guessing instead would let a later lineage change what a script restores. */
    if (name->has_generation && lineage_exists(store, name->typed) &&
        !lineage_exists(store, name->lineage))
        return FAIL(FLASHSTORE_NOT_FOUND,
                    "there is no lineage \"%s\"; for the lineage \"%s\", write %s@latest",
                    name->lineage, name->typed, name->typed);
    if (name->rank.is_given)
        return flashstore_snapshot_open_rank(store, name->lineage, name->generation,
                                             name->rank.number, snapshot);
    flashstore_status status =
        flashstore_snapshot_open(store, name->lineage, name->generation, snapshot);
    if (status == FLASHSTORE_INVALID &&
        flashstore_snapshot_open_rank(store, name->lineage, name->generation, 0, snapshot) ==
            FLASHSTORE_OK) {
        uint32_t count = flashstore_snapshot_describe(*snapshot)->rank_count;
        flashstore_snapshot_close(*snapshot);
        *snapshot = NULL;
        return FAIL_USAGE("a group of %u ranks saved %s: name one with --rank", count, name->typed);
    }
    return status;
}

flashstore_status snapshot_name_check_lineage(const char *lineage, flashstore *store)
{
    if (!ends_like_a_generation(lineage) || lineage_exists(store, lineage))
        return FLASHSTORE_OK;
    return FAIL_USAGE("a new lineage cannot be called \"%s\", which reads as a snapshot: leave out "
                      "%s, since a save always makes the next generation",
                      lineage, strrchr(lineage, '@'));
}
