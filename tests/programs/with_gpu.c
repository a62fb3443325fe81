/* `with_gpu PROGRAM ARGUMENT...` runs the program, or is skipped with the reason if there is no
 * GPU. The programs themselves would fail, or fall back to the host and seem to pass. */
#include <stdio.h>
#include <unistd.h>

#include "tests/harness/harness.h"

int main(int argc, char **argv)
{
    flashstore_system_info system = {.struct_size = sizeof system};
    if (flashstore_describe_system(&system) != FLASHSTORE_OK) {
        fprintf(stderr, "%s\n", flashstore_error_message());
        return EXIT_FAILURE;
    }
    if (system.gpu_count == 0) {
        printf("no GPU: %s\n", system.gpu_problem);
        return EXIT_SKIPPED;
    }
    if (argc > 1)
        execv(argv[1], argv + 1);
    perror("cannot run the program");
    return EXIT_FAILURE;
}
