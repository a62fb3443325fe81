/* GCM hashes associated data just as it hashes ciphertext, but for the last block, which holds
 * their lengths. So the tag of some bytes as ciphertext and their tag as associated data differ by
 * a value that depends only on the key and the length. Sealing zeros shows what it is. It is
 * the sum of the values for the length's bits, so encoded pages of many lengths need few of them.
 */
#include "format/tag_checker.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdlib.h>

#include "support/secret.h"

enum {
    LENGTH_BITS = 22
};

_Static_assert(MAX_PAGE_BYTES == 1 << (LENGTH_BITS - 1), "the stream has room for each bit");

struct tag_checker {
    EVP_CIPHER_CTX *cipher;
    const secret_key *key;
    uint32_t known_bits;
    uint8_t differences[LENGTH_BITS][TAG_BYTES]; /* secret: they would reveal GCM's hash key */
    uint8_t *stream;                             /* secret for the same reason */
};

flashstore_status tag_checker_create(tag_checker **created)
{
    tag_checker *self = secret_allocate(sizeof *self);
    if (!self || !(self->cipher = EVP_CIPHER_CTX_new()) ||
        !(self->stream = malloc(MAX_PAGE_BYTES))) {
        tag_checker_free(self);
        return FAIL_NO_MEMORY();
    }
    *created = self;
    return FLASHSTORE_OK;
}

void tag_checker_free(tag_checker *self)
{
    if (!self)
        return;
    EVP_CIPHER_CTX_free(self->cipher);
    free(self->stream);
    secret_free(self, sizeof *self);
}

/* Seals `bytes` to `sealed` or, if that is NULL, takes them as associated data. */
static bool find_tag(tag_checker *self, const uint8_t *nonce, const uint8_t *bytes, uint32_t length,
                     uint8_t *sealed, uint8_t *tag)
{
    int written;
    uint8_t nothing[EVP_MAX_BLOCK_LENGTH];
    return EVP_EncryptInit_ex(self->cipher, NULL, NULL, NULL, nonce) == 1 &&
           EVP_EncryptUpdate(self->cipher, sealed, &written, bytes, (int)length) == 1 &&
           EVP_EncryptFinal_ex(self->cipher, nothing, &written) == 1 &&
           EVP_CIPHER_CTX_ctrl(self->cipher, EVP_CTRL_GCM_GET_TAG, TAG_BYTES, tag) == 1;
}

static void add_to_tag(uint8_t *tag, const uint8_t *other)
{
    for (size_t i = 0; i < TAG_BYTES; i++)
        tag[i] ^= other[i];
}

static bool use_key(tag_checker *self, const secret_key *key)
{
    if (key == self->key)
        return true;
    self->known_bits = 0;
    bool done = EVP_EncryptInit_ex(self->cipher, EVP_aes_256_gcm(), NULL, key->bytes, NULL) == 1;
    self->key = done ? key : NULL;
    return done;
}

static bool find_difference(tag_checker *self, int bit)
{
    /* The nonce is random, so that no stored page shares the key stream, which never leaves this
     * function. */
    uint8_t nonce[NONCE_BYTES], tag[TAG_BYTES] = {0};
    const uint32_t length = UINT32_C(1) << bit;
    memset(self->stream, 0, length);
    bool done = random_fill(nonce, sizeof nonce) == FLASHSTORE_OK &&
                find_tag(self, nonce, self->stream, length, self->stream, tag) &&
                find_tag(self, nonce, self->stream, length, NULL, self->differences[bit]);
    add_to_tag(self->differences[bit], tag);
    secret_wipe(tag, sizeof tag);
    secret_wipe(self->stream, length);
    self->known_bits |= done ? length : 0;
    return done;
}

flashstore_status tag_checker_check(tag_checker *self, const secret_key *key,
                                    const pack_entry *entry, const uint8_t *ciphertext, bool *holds)
{
    uint8_t tag[TAG_BYTES] = {0};
    bool done =
        use_key(self, key) && find_tag(self, entry->nonce, ciphertext, entry->length, NULL, tag);
    for (uint32_t left = entry->length; done && left > 0; left &= left - 1) {
        int bit = __builtin_ctz(left);
        done = self->known_bits >> bit & 1 || find_difference(self, bit);
        add_to_tag(tag, self->differences[bit]);
    }
    *holds = done && CRYPTO_memcmp(tag, entry->tag, TAG_BYTES) == 0;
    secret_wipe(tag, sizeof tag);
    return done ? FLASHSTORE_OK : FAIL(FLASHSTORE_IO, "OpenSSL's AES-256-GCM failed");
}

void tag_checker_forget_key(tag_checker *self)
{
    self->key = NULL;
}
