/* A store's keys: handing them to another machine, rotating them, and taking a store over when its
 * authority is lost. One authority owns a store; any number may hold an imported key, which reads.
 */
#ifndef FLASHSTORE_KEY_H
#define FLASHSTORE_KEY_H

#include <flashstore/snapshot.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Gives the store's keys and its present root as one line of text. Whoever has that can read the
 * store, until the first commit after the next rotation, and can take it over. */
FLASHSTORE_CHECKED flashstore_status flashstore_key_export(flashstore *store, char **key);

/* Wipes and frees it. NULL is fine. */
FLASHSTORE_API void flashstore_key_free(char *key);

/* Puts an exported key in the authority that `options` names, as the key of the store at
 * `location`, which it reads to check that. White space and a byte-order mark in `key` are ignored.
 *
 * The store then opens for reading only, at the newest authentic catalog that the storage lists.
 * That is never older than the export, but the storage can hide later commits. */
FLASHSTORE_CHECKED flashstore_status flashstore_key_import(const char *location,
                                                           const flashstore_options *options,
                                                           const char *key);

/* Draws a new key for all that is written from now on, by any process. It rewrites nothing: the old
 * keys still open what is stored. Export the key again afterwards. It empties the KV tier. */
FLASHSTORE_CHECKED flashstore_status flashstore_key_rotate(flashstore *store);

typedef struct flashstore_takeover_options {
    size_t struct_size;
    const char *key; /* an exported one. Default: what the authority has, imported or out of date */
    /* Go on even if the newest catalog is lost, or is sealed under a later key: start from the
     * newest that opens, or from none, and salvage what the packs and manifests still give. */
    bool force;
    bool only_as_owner; /* refuse an imported key: to rebuild the catalog of one's own store */
} flashstore_takeover_options;

/* Makes the authority that `store_options` names the store's owner, from the newest catalog in the
 * storage. It must trust the storage not to hide a newer one. Stop the old owner's writers first.
 *
 * `recovered` may be NULL; otherwise it gets a listing of the snapshots that this catalog lacked: a
 * rival's, when two writers had raced, or those that were salvaged. One that cannot have its own
 * name and generation goes to the lineage "NAME.recovered" or, if its name is lost, "recovered". */
FLASHSTORE_CHECKED flashstore_status
flashstore_take_over(const char *location, const flashstore_options *store_options,
                     const flashstore_takeover_options *options, flashstore_listing **recovered);

typedef struct flashstore_move_options {
    size_t struct_size;
    /* The new authority. With `custom_authority`, it is only what messages call that. */
    const char *authority;
    const struct flashstore_authority *custom_authority;
    /* Send a move that was cut short here, though it began towards another authority. Only if that
     * one is gone for good: it may have the keys already, and two owners lose snapshots. */
    bool force;
} flashstore_move_options;

/* Moves the keys of the store to a new authority, from the one that `store_options` names. It
 * changes no object. The old record is frozen first, so at no time can both authorities commit;
 * handles on the old one then fail with FLASHSTORE_NO_KEY. In the end the old one has no keys, only
 * a note of where they went.
 *
 * After a failure or a kill the store may open with neither: the same call finishes the move.
 * FLASHSTORE_EXISTS, with nothing changed, if the new authority knows a store at that location. */
FLASHSTORE_CHECKED flashstore_status flashstore_key_move(const char *location,
                                                         const flashstore_options *store_options,
                                                         const flashstore_move_options *options);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
FLASHSTORE_WRAP(flashstore_key_import,
    (const char *location, const flashstore_options *options, const char *key),
    (location, options, key), FLASHSTORE_OPTIONS_INPUT(options))
#define flashstore_key_import flashstore_key_import_sized
FLASHSTORE_WRAP(flashstore_take_over,
    (const char *location, const flashstore_options *store_options,
     const flashstore_takeover_options *options, flashstore_listing **recovered),
    (location, store_options, options, recovered), FLASHSTORE_OPTIONS_INPUT(store_options)
    FLASHSTORE_INPUT(flashstore_takeover_options, options))
#define flashstore_take_over flashstore_take_over_sized
FLASHSTORE_WRAP(flashstore_key_move,
    (const char *location, const flashstore_options *store_options,
     const flashstore_move_options *options),
    (location, store_options, options), FLASHSTORE_OPTIONS_INPUT(store_options)
    FLASHSTORE_INPUT(flashstore_move_options, options)
    FLASHSTORE_FIELD(flashstore_authority, options, custom_authority))
#define flashstore_key_move flashstore_key_move_sized
/* clang-format on */
#endif

#endif
