/* The program behind scripts/demo. Each step runs as a process of its own, on the same folder. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "demo.h"

static const struct {
    const char *name;
    void (*run)(model *weights);
} steps[] = {
    {"save", save_twice},      {"restore", restore_and_compare}, {"refuse", refuse_bad_storage},
    {"live", checkpoint_live}, {"offload", offload_kv},          {"reload", reload_kv},
};

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t i = 0; (argc == 3 || argc == 4) && i < sizeof steps / sizeof *steps; i++) {
        if (strcmp(argv[1], steps[i].name) != 0)
            continue;
        model weights = argc == 4 ? model_read(argv[3]) : model_generate();
        if (chdir(argv[2]) != 0)
            stop("%s: %m", argv[2]);
        steps[i].run(&weights);
        model_close(&weights);
        return EXIT_SUCCESS;
    }
    fputs("Usage: flashstore-demo save|restore|refuse|live|offload|reload FOLDER [FILE]\n", stderr);
    return 2;
}
