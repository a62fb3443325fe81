/* flashstore_save() and flashstore_save_part(): a whole snapshot in one call, for a caller that is
 * quiet. */
#include "libflashstore/arguments.h"
#include "libflashstore/checkpoint/passes.h"
#include "libflashstore/store/catalog_index.h"

enum {
    MAX_ATTEMPTS = 10
};

/* Hands it over or, with a NULL `part`, commits it. */
static flashstore_status attempt(capture *snapshot, flashstore_part *part, uint64_t *generation)
{
    TRY(capture_prepare(snapshot));
    TRY(capture_drain(snapshot));
    TRY(capture_take_blobs(snapshot));
    TRY(pass_while_quiet(snapshot));
    TRY(capture_make_durable(snapshot));
    return part ? capture_hand_over(snapshot, part) : capture_commit(snapshot, generation);
}

static flashstore_status save(flashstore_lineage *lineage, const flashstore_save_options *options,
                              flashstore_part *part, uint64_t *generation)
{
    flashstore_save_options given;
    TRY(STRUCT_IN(&given, options));
    flashstore_checkpoint_options settled = {
        .progress = given.progress, .audit = given.audit, .context = given.context};
    flashstore_status status = FLASHSTORE_OK;
    bool was_overtaken = true;
    for (int attempts = 0; was_overtaken && attempts < MAX_ATTEMPTS; attempts++) {
        capture *snapshot = NULL;
        TRY(capture_begin(lineage, &settled, &snapshot));
        status = attempt(snapshot, part, generation);
        was_overtaken = snapshot->was_overtaken;
        capture_end(snapshot);
    }
    /* The index takes this save's pages now, so that a small save after it does not pay for them.
     */
    if (status == FLASHSTORE_OK)
        IGNORE(store_load_index(lineage->store, NULL, NULL));
    return status;
}

flashstore_status flashstore_save(flashstore_lineage *lineage,
                                  const flashstore_save_options *options, uint64_t *generation)
{
    TRY(lineage_enter_idle(lineage));
    TRY(lineage_require_single(lineage));
    return save(lineage, options, NULL, generation);
}

flashstore_status flashstore_save_part(flashstore_lineage *lineage,
                                       const flashstore_save_options *options,
                                       flashstore_part *part)
{
    TRY(lineage_enter_idle(lineage));
    REQUIRE(part);
    return save(lineage, options, part, NULL);
}
