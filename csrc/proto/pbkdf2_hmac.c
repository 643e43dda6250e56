#include "proto/pbkdf2_hmac.h"

#include <string.h>

enum { ABSORB_BATCH = 32 * 1024 };

bool pnl_crypto_should_stop(pnl_crypto_watch *watch)
{
    if (watch->cancelled != NULL && atomic_load_explicit(watch->cancelled, memory_order_relaxed))
        return true;
    return watch->interrupted != NULL && watch->interrupted(watch);
}

pnl_crypto_status pnl_digest_absorb(EVP_MD_CTX *hash, const unsigned char *data, size_t size,
                                    pnl_crypto_watch *watch)
{
    for (; size > ABSORB_BATCH; data += ABSORB_BATCH, size -= ABSORB_BATCH) {
        if (!EVP_DigestUpdate(hash, data, ABSORB_BATCH))
            return PNL_CRYPTO_FAILED;
        if (pnl_crypto_should_stop(watch))
            return PNL_CRYPTO_STOPPED;
    }
    return EVP_DigestUpdate(hash, data, size) ? PNL_CRYPTO_DONE : PNL_CRYPTO_FAILED;
}

bool pnl_hmac_accepts(const EVP_MD *digest)
{
    int size = EVP_MD_get_size(digest), block_size = EVP_MD_get_block_size(digest);

    return !(EVP_MD_get_flags(digest) & EVP_MD_FLAG_XOF) && size > 0 && size <= EVP_MAX_MD_SIZE &&
           size <= block_size && block_size <= PNL_HMAC_MAX_PAD;
}

static pnl_crypto_status hash_key(EVP_MD_CTX *hash, const EVP_MD *digest, const unsigned char *key,
                                  size_t key_size, unsigned char *result, pnl_crypto_watch *watch)
{
    if (!EVP_DigestInit_ex(hash, digest, NULL))
        return PNL_CRYPTO_FAILED;
    pnl_crypto_status status = pnl_digest_absorb(hash, key, key_size, watch);
    if (status == PNL_CRYPTO_DONE && !EVP_DigestFinal_ex(hash, result, NULL))
        return PNL_CRYPTO_FAILED;
    return status;
}

pnl_crypto_status pnl_hmac_begin(EVP_MD_CTX *inner, EVP_MD_CTX *outer, pnl_hmac_pads *pads,
                                 const EVP_MD *digest, const unsigned char *key, size_t key_size,
                                 pnl_crypto_watch *watch)
{
    size_t pad_size = (size_t)EVP_MD_get_block_size(digest);

    memset(pads->inner, 0, sizeof pads->inner);
    if (key_size > pad_size) {
        pnl_crypto_status status = hash_key(inner, digest, key, key_size, pads->inner, watch);
        if (status != PNL_CRYPTO_DONE)
            return status;
    } else if (key_size > 0) {
        memcpy(pads->inner, key, key_size);
    }
    for (size_t i = 0; i < PNL_HMAC_MAX_PAD; i++) {
        pads->outer[i] = pads->inner[i] ^ 0x5c;
        pads->inner[i] ^= 0x36;
    }
    bool ok =
        EVP_DigestInit_ex(inner, digest, NULL) && EVP_DigestUpdate(inner, pads->inner, pad_size) &&
        EVP_DigestInit_ex(outer, digest, NULL) && EVP_DigestUpdate(outer, pads->outer, pad_size);
    return ok ? PNL_CRYPTO_DONE : PNL_CRYPTO_FAILED;
}
