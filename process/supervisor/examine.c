/* What this machine lacks, for `flashstore doctor`. */
#include <stdio.h>
#include <string.h>

#include "process/gpu/gpu.h"
#include "process/image/image.h"
#include "process/process.h"
#include "process/supervisor/criu.h"

/* Adds the message of a failure to the text. */
static bool note(flashstore_status status, char *text, size_t room)
{
    size_t used = strlen(text);
    if (status != FLASHSTORE_OK)
        snprintf(text + used, room - used, "%s%s", used ? "; " : "", flashstore_error_message());
    return status == FLASHSTORE_OK;
}

static flashstore_status try_namespaces(void)
{
    program empty = {0};
    TRY(program_start(&empty, program_choose_root(), NULL));
    program_end(&empty);
    image unused;
    flashstore_status status = image_create(&unused);
    image_close(&unused, NULL);
    return status;
}

void process_examine_machine(process_problems *problems)
{
    *problems = (process_problems){0};
    char criu[PATH_MAX], *text = problems->checkpoints;
    bool has_rights = note(try_namespaces(), text, sizeof problems->checkpoints);
    if (note(criu_find(criu), text, sizeof problems->checkpoints) && has_rights)
        note(criu_check(criu), text, sizeof problems->checkpoints);
    note(gpu_examine(), problems->gpus, sizeof problems->gpus);
}
