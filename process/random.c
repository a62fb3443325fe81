#include "process/random.h"

#include <sys/random.h>

flashstore_status random_draw(uint64_t *number)
{
    return getrandom(number, sizeof *number, 0) == sizeof *number
               ? FLASHSTORE_OK
               : FAIL(FLASHSTORE_IO, "cannot get random bytes: %m");
}
