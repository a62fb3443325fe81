/* The linker sends here the calls in which OpenSSL allocates, and those for random bytes, so that a
 * planted failure can refuse them. */
#include <errno.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <sys/random.h>

#include "tests/libflashstore/sweeps/failure.h"

__typeof__(EVP_CIPHER_CTX_new) __real_EVP_CIPHER_CTX_new, __wrap_EVP_CIPHER_CTX_new;
__typeof__(EVP_Digest) __real_EVP_Digest, __wrap_EVP_Digest;
__typeof__(EVP_KDF_CTX_new) __real_EVP_KDF_CTX_new, __wrap_EVP_KDF_CTX_new;
__typeof__(getrandom) __real_getrandom, __wrap_getrandom;

static bool goes_well(void)
{
    return fate_of(CALL_OPENSSL, NULL) == CALL_GOES_WELL;
}

EVP_CIPHER_CTX *__wrap_EVP_CIPHER_CTX_new(void)
{
    return goes_well() ? __real_EVP_CIPHER_CTX_new() : NULL;
}

int __wrap_EVP_Digest(const void *data, size_t size, unsigned char *hash, unsigned *hash_bytes,
                      const EVP_MD *kind, ENGINE *engine)
{
    return goes_well() && __real_EVP_Digest(data, size, hash, hash_bytes, kind, engine);
}

EVP_KDF_CTX *__wrap_EVP_KDF_CTX_new(EVP_KDF *kind)
{
    return goes_well() ? __real_EVP_KDF_CTX_new(kind) : NULL;
}

ssize_t __wrap_getrandom(void *buffer, size_t size, unsigned flags)
{
    if (goes_well())
        return __real_getrandom(buffer, size, flags);
    errno = EIO;
    return -1;
}
