/* The blob that lists a snapshot's files. */
#include <stdio.h>

#include "tests/fuzz/fuzz.h"
#include "tree/tree_blob.h"

static fuzz_bytes encode(const file_tree *tree)
{
    uint8_t *blob;
    size_t size;
    require_ok(tree_blob_encode(tree, &blob, &size));
    fuzz_bytes bytes = {memcpy(fuzz_allocate(size), blob, size), size};
    free(blob);
    return bytes;
}

static void require_inside(const char *path)
{
    size_t size = strlen(path) + sizeof "//";
    char *slashed = fuzz_allocate(size);
    snprintf(slashed, size, "/%s/", path);
    require(!strstr(slashed, "//") && !strstr(slashed, "/./") && !strstr(slashed, "/../"));
}

bool fuzz_one(fuzz_bytes input)
{
    file_tree tree = {0};
    bool accepted = tree_blob_decode(input.data, input.size, &tree) == FLASHSTORE_OK;
    for (size_t i = 0; accepted && i < tree.count; i++) {
        const char *path = tree.entries[i].path;
        require_inside(path);
        require(tree_find(&tree, path, strlen(path)) == &tree.entries[i]);
    }
    require(!accepted || fuzz_equal(encode(&tree), input.data, input.size));
    tree_free(&tree);
    return accepted;
}

void fuzz_make_seeds(void)
{
    file_tree tree = {0};
    tree_entry file = {.region_kind = FLASHSTORE_REGION_STREAMED, .permissions = 0644};
    require_ok(tree_add(&tree, (tree_entry){.modified = {1, 2}}, "a", 1, NULL));
    require_ok(tree_add(&tree, file, "a/b", 3, NULL));
    require_ok(tree_add(&tree, file, "c", 1, NULL));
    const char *piece = PIECE_NAME_PREFIX "c//t";
    require_ok(pieces_add(&tree.entries[2].pieces, piece, strlen(piece), 0, 0));
    fuzz_bytes blob = encode(&tree);
    fuzz_seed(blob.data, blob.size);
    tree_free(&tree);
}
