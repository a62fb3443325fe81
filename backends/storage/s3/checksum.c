#include "backends/storage/s3/checksum.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/md5.h>

flashstore_status s3_checksum_of(const http_body *body, char checksum[S3_CHECKSUM_BYTES])
{
    uint8_t digest[MD5_DIGEST_LENGTH];
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool works = context && EVP_DigestInit_ex(context, EVP_md5(), NULL) == 1;
    for (size_t i = 0; works && i < body->count; i++)
        works = EVP_DigestUpdate(context, body->pieces[i].data, body->pieces[i].size) == 1;
    works = works && EVP_DigestFinal_ex(context, digest, NULL) == 1;
    EVP_MD_CTX_free(context);
    if (!works) {
        ERR_clear_error();
        return FAIL(FLASHSTORE_IO, "OpenSSL cannot compute MD5, which guards an upload over plain "
                                   "HTTP: use an https endpoint");
    }
    EVP_EncodeBlock((uint8_t *)checksum, digest, sizeof digest);
    return FLASHSTORE_OK;
}
