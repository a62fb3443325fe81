#include "gcm.h"

#include <openssl/evp.h>

#include "fatal.h"

static void run(int sealing, const uint8_t *key, const uint8_t *nonce, const uint8_t *from,
                size_t size, uint8_t *tag, uint8_t *to)
{
    int length;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    if (!cipher || !EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, nonce, sealing) ||
        !EVP_CipherUpdate(cipher, to, &length, from, (int)size) ||
        (!sealing && !EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, 16, tag)) ||
        !EVP_CipherFinal_ex(cipher, to, &length) ||
        (sealing && !EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, 16, tag)))
        fatal("OpenSSL's AES-256-GCM failed");
    EVP_CIPHER_CTX_free(cipher);
}

void gcm_seal(const uint8_t key[32], const uint8_t nonce[12], uint8_t *bytes, size_t size,
              uint8_t tag[16])
{
    run(1, key, nonce, bytes, size, tag, bytes);
}

void gcm_open(const uint8_t key[32], const uint8_t nonce[12], const uint8_t *sealed, size_t size,
              const uint8_t tag[16], uint8_t *plain)
{
    run(0, key, nonce, sealed, size, (uint8_t *)tag, plain);
}
