#include "backends/storage/s3/checksum.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/md5.h>

#include "support/array.h"

enum {
    STEP_BYTES = 1 << 20
};

static bool add_piece(EVP_MD_CTX *context, const flashstore_piece *piece, const bool *cancelled)
{
    for (size_t done = 0; done < piece->size; done += STEP_BYTES)
        if (cancel_flag_is_set(cancelled) ||
            EVP_DigestUpdate(context, (const char *)piece->data + done,
                             min_u64(piece->size - done, STEP_BYTES)) != 1)
            return false;
    return true;
}

flashstore_status s3_checksum_of(const http_body *body, const bool *cancelled,
                                 char checksum[S3_CHECKSUM_BYTES])
{
    uint8_t digest[MD5_DIGEST_LENGTH];
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool works = context && EVP_DigestInit_ex(context, EVP_md5(), NULL) == 1;
    for (size_t i = 0; works && i < body->count; i++)
        works = add_piece(context, &body->pieces[i], cancelled);
    works = works && EVP_DigestFinal_ex(context, digest, NULL) == 1;
    EVP_MD_CTX_free(context);
    if (!works) {
        ERR_clear_error();
        TRY(cancel_flag_check(cancelled));
        return FAIL(FLASHSTORE_IO,
                    "OpenSSL cannot compute MD5, which guards this upload: use an "
                    "https endpoint, and a bucket and settings that ask for no checksum");
    }
    EVP_EncodeBlock((uint8_t *)checksum, digest, sizeof digest);
    return FLASHSTORE_OK;
}
