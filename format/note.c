#include "format/note.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char words[NOTE_KIND_COUNT][5] = {
    [NOTE_DAMAGE] = "lost",      [NOTE_SAVING] = "save", [NOTE_USING] = "uses",
    [NOTE_USING_UP_TO] = "upto", [NOTE_TURN] = "turn",   [NOTE_RECEIPT] = "done",
    [NOTE_OPENING] = "open",     [NOTE_SEEN] = "seen",   [NOTE_KEEP] = "keep"};

enum {
    TIME_AT = sizeof NOTES_FOLDER - 1 + sizeof *words,
    ID_AT = TIME_AT + 16 + 1
};

object_name note_name(const note *each)
{
    char prefix[ID_AT + 1];
    snprintf(prefix, sizeof prefix, NOTES_FOLDER "%.4s-%016" PRIx64 "-", words[each->kind],
             each->time_ns);
    return object_name_after(prefix, &each->id);
}

bool note_parse(const char *name, note *parsed)
{
    for (note_kind kind = 0; kind < NOTE_KIND_COUNT; kind++) {
        object_name pattern = note_name(&(note){.kind = kind});
        if (object_name_matches(name, &pattern)) {
            *parsed =
                (note){kind, strtoull(name + TIME_AT, NULL, 16), object_id_parse(name + ID_AT)};
            return true;
        }
    }
    return false;
}
