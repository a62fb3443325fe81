/* flashstore_save(): a whole snapshot in one call, for a caller that is quiet. */
#include "libflashstore/arguments.h"
#include "libflashstore/checkpoint/passes.h"
#include "libflashstore/store/catalog_index.h"

enum {
    MAX_ATTEMPTS = 10
};

static flashstore_status save(capture *snapshot, uint64_t *generation)
{
    TRY(capture_prepare(snapshot));
    TRY(spans_drain(&snapshot->regions.spans));
    TRY(capture_take_blobs(snapshot));
    TRY(pass_while_quiet(snapshot));
    TRY(capture_make_durable(snapshot));
    return capture_commit(snapshot, generation);
}

flashstore_status flashstore_save(flashstore_lineage *lineage,
                                  const flashstore_save_options *options, uint64_t *generation)
{
    TRY(lineage_enter_idle(lineage));
    flashstore_save_options given;
    TRY(STRUCT_IN(&given, options));
    flashstore_checkpoint_options settled = {
        .progress = given.progress, .audit = given.audit, .context = given.context};
    flashstore_status status = FLASHSTORE_OK;
    bool was_overtaken = true;
    for (int attempts = 0; was_overtaken && attempts < MAX_ATTEMPTS; attempts++) {
        capture *snapshot = NULL;
        TRY(capture_begin(lineage, &settled, &snapshot));
        status = save(snapshot, generation);
        was_overtaken = snapshot->was_overtaken;
        capture_end(snapshot);
    }
    /* The index takes this save's pages now, so that a small save after it does not pay for them.
     */
    if (status == FLASHSTORE_OK)
        IGNORE(store_load_index(lineage->store, NULL, NULL));
    return status;
}
