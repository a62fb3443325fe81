#include "commands/command.h"

#include "output/text.h"

#include <limits.h>
#include <stdarg.h>
#include <unistd.h>

#define FIND_KEYS                                                                                  \
    "if the store's keys are elsewhere, add --authority DIR; if it was moved, "                    \
    "--known-as OLD_PATH; if init has since made another there, --known-as 'OLD_PATH#ID'"

bool command_keeps_nothing(const cli_invocation *invocation)
{
    return invocation->has_retention && invocation->retention.keep_last == 0 &&
           invocation->retention.keep_seconds == 0;
}

void command_note_effect(cli_invocation *invocation, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(invocation->lasting_effect, sizeof invocation->lasting_effect, format, arguments);
    va_end(arguments);
}

/* A failure is ignored here. The command will meet it again, and verify has more to say about
 * it. */
static void warn_if_authority_is_behind(flashstore *store)
{
    flashstore_store_info info = {.struct_size = sizeof info};
    if (flashstore_stat(store, &info) == FLASHSTORE_OK && info.authority_is_behind)
        text_note("warning: the store holds later snapshots that this authority does not know, so "
                  "they are left out, and @latest is refused: name the authority's newest "
                  "copy with --authority");
}

static bool is_rocksdb_folder(const char *path)
{
    char lock[PATH_MAX];
    snprintf(lock, sizeof lock, "%s/flashstore.lock", path);
    return access(lock, F_OK) == 0;
}

static const char *hint_for_opening(const char *location, flashstore_status status)
{
    if (status == FLASHSTORE_ROLLED_BACK)
        return "if the storage was put back to an older state, bring the newest back; " FIND_KEYS;
    if (status == FLASHSTORE_NO_KEY)
        return FIND_KEYS "; with an exported key, run key import or key takeover";
    if (status == FLASHSTORE_NOT_FOUND && is_rocksdb_folder(location))
        return "that folder holds a RocksDB database: to use it, write rocksdb://PATH";
    if (status == FLASHSTORE_DAMAGED)
        return "if its catalog cannot be brought back, flashstore repair --force rebuilds it";
    return NULL;
}

flashstore_status command_open_store(cli_invocation *invocation, flashstore_mode mode,
                                     flashstore **store)
{
    flashstore_options options = invocation->store_options;
    options.mode = mode;
    flashstore_status status = flashstore_open(invocation->operands[0], &options, store);
    invocation->hint = hint_for_opening(invocation->operands[0], status);
    if (status == FLASHSTORE_OK && mode == FLASHSTORE_OPEN_READ_ONLY)
        warn_if_authority_is_behind(*store);
    return status;
}

flashstore_status command_with_store(cli_invocation *invocation, flashstore_mode mode,
                                     flashstore_status (*work)(cli_invocation *, flashstore *))
{
    flashstore *store;
    TRY(command_open_store(invocation, mode, &store));
    flashstore_status status = work(invocation, store);
    flashstore_close(store);
    return status;
}
