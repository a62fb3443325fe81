#include "backends/storage/request.h"

#include <string.h>

bool object_name_is_valid(const char *name)
{
    if (strlen(name) > FLASHSTORE_MAX_OBJECT_NAME_BYTES)
        return false;
    for (const char *part = name;;) {
        size_t length = strspn(part, "abcdefghijklmnopqrstuvwxyz0123456789-.");
        if (length == 0 || part[0] == '.')
            return false;
        if (part[length] != '/')
            return part[length] == '\0';
        part += length + 1;
    }
}

flashstore_status request_check_name(const flashstore_request *request)
{
    if (!request->name)
        return FAIL(FLASHSTORE_INVALID, "the request names no object");
    if (!object_name_is_valid(request->name))
        return FAIL(FLASHSTORE_INVALID, "\"%.256s\" is not a valid object name", request->name);
    return FLASHSTORE_OK;
}

static flashstore_status check_pieces(const flashstore_request *request, bool gaps_allowed,
                                      uint64_t *end)
{
    TRY(request_check_name(request));
    *end = 0;
    for (size_t i = 0; i < request->piece_count; i++) {
        const flashstore_piece *piece = &request->pieces[i];
        if (piece->offset < *end || (piece->offset > *end && !gaps_allowed))
            return FAIL(FLASHSTORE_INVALID, "piece %zu of %s is out of sequence", i, request->name);
        if (piece->offset > INT64_MAX || piece->size > INT64_MAX - piece->offset)
            return FAIL(gaps_allowed ? FLASHSTORE_DAMAGED : FLASHSTORE_INVALID,
                        "piece %zu of %s ends beyond the largest object", i, request->name);
        *end = piece->offset + piece->size;
    }
    return FLASHSTORE_OK;
}

flashstore_status request_check_put(const flashstore_request *request, uint64_t *end)
{
    return check_pieces(request, false, end);
}

flashstore_status request_check_read(const flashstore_request *request, uint64_t *end)
{
    return check_pieces(request, true, end);
}

void request_finish(flashstore_request *request, flashstore_status status)
{
    request->done(request, status, status == FLASHSTORE_OK ? "" : flashstore_error_message());
}
