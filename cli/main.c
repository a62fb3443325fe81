#include "commands/command.h"
#include "input/arguments.h"
#include "output/document.h"
#include "output/help.h"
#include "output/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* If a standard stream were closed, the next file opened would get its number, and our output would
 * go into that file. */
static bool occupy_standard_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != stream)
            return false;
    return true;
}

static flashstore_status run(cli_invocation *invocation)
{
    if (invocation->wants_version) {
        help_show_version(invocation);
        return FLASHSTORE_OK;
    }
    if (invocation->wants_help) {
        help_show(invocation);
        return FLASHSTORE_OK;
    }
    return invocation->command->run(invocation);
}

static void report_failure(cli_invocation *invocation, flashstore_status status)
{
    const char *message = flashstore_error_message();
    text_note("%s", message);
    if (status == FLASHSTORE_NO_MEMORY)
        invocation->hint = "it takes less with lower --memory and --threads; see also ulimit -v";
    if (invocation->hint)
        text_note("%s", invocation->hint);
    if (failure_is_usage())
        help_show_usage(invocation->command);
    if (!invocation->json)
        return;

    if (!invocation->document)
        invocation->document = json_object();
    document_set_text(invocation->document, "status",
                      failure_is_usage() ? "usage" : flashstore_status_name(status));
    document_set_text(invocation->document, "message", message);
    if (invocation->hint)
        document_set_text(invocation->document, "hint", invocation->hint);
}

static bool flush_output(void)
{
    errno = 0;
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    /* A reader such as head(1) leaves on purpose, and its user needs no message. */
    if (errno != EPIPE)
        text_note("cannot write to standard output: %s", strerror(errno ? errno : EIO));
    return false;
}

int main(int count, char **arguments)
{
    if (!occupy_standard_streams())
        return EXIT_FAILURE;
    /* With these signals ignored, write() returns an error instead, and the program can clean
     * up. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    setvbuf(stderr, NULL, _IOLBF, 0);
    document_start();

    cli_invocation invocation = {0};
    flashstore_status status = arguments_parse(count, arguments, &invocation);
    if (status == FLASHSTORE_OK)
        status = run(&invocation);
    if (status != FLASHSTORE_OK)
        report_failure(&invocation, status);
    if (invocation.document)
        document_print(invocation.document);
    json_decref(invocation.document);

    if (flush_output() || status != FLASHSTORE_OK)
        return status == FLASHSTORE_OK ? invocation.exit_status : failure_exit_status(status);
    if (*invocation.lasting_effect)
        text_note("only the report was lost: %s", invocation.lasting_effect);
    return EXIT_FAILURE;
}
