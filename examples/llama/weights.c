#include "weights.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum {
    PIECE_BYTES = 1 << 16, /* stored hashes depend on it */
    PATH_BYTES = 4096
};

void weights_add_bytes(weights_hash *hash, const void *data, size_t size)
{
    XXH128_hash_t added = XXH3_128bits(data, size);
    uint64_t both[] = {hash->low, hash->high, added.low64, added.high64};
    XXH128_hash_t next = XXH3_128bits(both, sizeof both);
    *hash = (weights_hash){next.low64, next.high64};
}

static flashstore_status cannot_read(const char *path)
{
    return flashstore_fail(FLASHSTORE_IO, "cannot read %s: %s", path, strerror(errno));
}

flashstore_status weights_add_file(weights_hash *hash, const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return cannot_read(path);
    uint8_t piece[PIECE_BYTES];
    while (!feof(file) && !ferror(file))
        weights_add_bytes(hash, piece, fread(piece, 1, sizeof piece, file));
    flashstore_status status = ferror(file) ? cannot_read(path) : FLASHSTORE_OK;
    fclose(file);
    return status;
}

flashstore_status weights_add_model(weights_hash *hash, const struct llama_model *model,
                                    const char *path)
{
    char text[16], prefix[PATH_BYTES], part[PATH_BYTES];
    llama_model_meta_val_str(model, "split.count", text, sizeof text);
    int32_t count = (int32_t)strtol(text, NULL, 10);
    if (count <= 1)
        return weights_add_file(hash, path);
    if (llama_split_prefix(prefix, sizeof prefix, path, 0, count) == 0)
        return flashstore_fail(FLASHSTORE_INVALID, "%s is not named as the first of %d files", path,
                               count);
    flashstore_status status = FLASHSTORE_OK;
    for (int32_t i = 0; i < count && status == FLASHSTORE_OK; i++) {
        llama_split_path(part, sizeof part, prefix, i, count);
        status = weights_add_file(hash, part);
    }
    return status;
}
