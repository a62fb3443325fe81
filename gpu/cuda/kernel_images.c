#include "gpu/cuda/kernel_images.h"

/* clang-format off */
#define EMBED(name)                                                                                \
    __asm__(".pushsection .rodata\n"                                                               \
            ".balign 16\n"                                                                         \
            ".globl " #name "_image\n"                                                             \
            ".hidden " #name "_image\n"                                                            \
            #name "_image: .incbin \"" KERNEL_IMAGE_FOLDER "/" #name ".fatbin\"\n"                 \
            ".popsection")
/* clang-format on */

EMBED(blocks);
EMBED(checksum);
EMBED(cipher);
EMBED(coding);
EMBED(hash);
EMBED(move);
