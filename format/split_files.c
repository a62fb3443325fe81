#include "format/split_files.h"

#include <flashstore/lineage.h>

#include "format/cursor.h"

#define MAGIC "FLSHTREE"

enum {
    VERSION = 1,
    TYPE_FILE_IN_PIECES = 3,
    METADATA_BYTES = 2 + 8 + 4
};

static flashstore_status decode_entry(decoder *in, piece_visitor *visit, void *context)
{
    char path[FLASHSTORE_MAX_REGION_NAME_BYTES + 1], piece[sizeof path];
    uint8_t type = decode_u8(in);
    decode_span(in, METADATA_BYTES);
    decode_name(in, path, sizeof path);
    for (uint32_t left = type == TYPE_FILE_IN_PIECES ? decode_u32(in) : 0; left > 0; left--) {
        decode_name(in, piece, sizeof piece);
        if (in->failed || !decode_require(in, is_piece_name(piece)))
            break;
        TRY(visit(context, path, piece));
    }
    return FLASHSTORE_OK;
}

flashstore_status split_files_decode(const void *blob, size_t size, piece_visitor *visit,
                                     void *context)
{
    decoder in = {.next = blob, .left = size};
    const void *magic = decode_span(&in, strlen(MAGIC));
    uint32_t version = decode_u32(&in);
    if (decode_require(&in, magic && memcmp(magic, MAGIC, strlen(MAGIC)) == 0) &&
        version != VERSION)
        return FAIL(FLASHSTORE_UNSUPPORTED,
                    "it lists its files in version %u, and this release reads version %d: use a "
                    "newer flashstore",
                    version, VERSION);
    for (uint32_t left = decode_u32(&in); left > 0 && !in.failed; left--)
        TRY(decode_entry(&in, visit, context));
    if (decode_finish(&in) != FLASHSTORE_OK)
        return FAIL(FLASHSTORE_DAMAGED, "its blob " TREE_BLOB_NAME " is malformed");
    return FLASHSTORE_OK;
}
