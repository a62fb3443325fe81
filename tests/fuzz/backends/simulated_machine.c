#include "tests/fuzz/backends/simulated_machine.h"

#include <dirent.h>
#include <errno.h>

#include "backends/http/text.h"

static fuzz_bytes variables, config, other_file;

void machine_take(fuzz_bytes *input)
{
    variables = fuzz_next_part(input);
    config = fuzz_next_part(input);
    other_file = fuzz_next_part(input);
}

char *__wrap_secure_getenv(const char *name)
{
    for (text rest = {(const char *)variables.data, variables.size}; rest.length > 0;) {
        text line = text_split(&rest, '\n');
        if (text_is(text_split(&line, '='), name))
            return fuzz_string((fuzz_bytes){(uint8_t *)line.start, line.length});
    }
    return NULL;
}

flashstore_status __wrap_text_file_read(const char *path, text_file *file)
{
    const char *last = strrchr(path, '/');
    fuzz_bytes held = last && strcmp(last, "/config") == 0 ? config : other_file;
    *file = (text_file){0};
    if (held.size == 0)
        return FAIL(FLASHSTORE_NOT_FOUND, "there is no %s", path);
    file->contents = text_trimmed((const char *)held.data, held.size);
    return FLASHSTORE_OK;
}

flashstore_status __wrap_command_output(const char *command, uint32_t seconds,
                                        const bool *cancelled, text_file *output)
{
    (void)seconds;
    (void)cancelled;
    return __wrap_text_file_read(command, output);
}

DIR *__real_opendir(const char *path);
int __real_access(const char *path, int mode);

DIR *__wrap_opendir(const char *path)
{
    errno = ENOTDIR;
    return fuzz_is_in_target() ? NULL : __real_opendir(path);
}

int __wrap_access(const char *path, int mode)
{
    return fuzz_is_in_target() ? 0 : __real_access(path, mode);
}
