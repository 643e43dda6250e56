/* What the key derivations stand on: hashing that can be stopped, and HMAC's keying (RFC 2104). */
#ifndef PNL_PROTO_PBKDF2_HMAC_H
#define PNL_PROTO_PBKDF2_HMAC_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include <openssl/evp.h>

typedef enum {
    PNL_CRYPTO_DONE,
    PNL_CRYPTO_STOPPED,
    PNL_CRYPTO_NO_MEMORY,
    PNL_CRYPTO_FAILED, /* OpenSSL's error queue may say why */
} pnl_crypto_status;

/* How long work learns that it should stop. It looks after each batch, which takes a fraction of
 * a millisecond. A zeroed watch never stops it. */
typedef struct pnl_crypto_watch {
    const atomic_bool *cancelled;
    bool (*interrupted)(struct pnl_crypto_watch *self);
} pnl_crypto_watch;

bool pnl_crypto_should_stop(pnl_crypto_watch *watch);

pnl_crypto_status pnl_digest_absorb(EVP_MD_CTX *hash, const unsigned char *data, size_t size,
                                    pnl_crypto_watch *watch);

enum { PNL_HMAC_MAX_PAD = 144 }; /* SHA3-224 has the largest block */

/* As secret as the key. */
typedef struct {
    unsigned char inner[PNL_HMAC_MAX_PAD], outer[PNL_HMAC_MAX_PAD];
} pnl_hmac_pads;

/* Whether HMAC is defined over `digest`, which excludes those of extendable output. */
bool pnl_hmac_accepts(const EVP_MD *digest);

/* Makes the pads, and starts `inner` and `outer` on theirs. */
pnl_crypto_status pnl_hmac_begin(EVP_MD_CTX *inner, EVP_MD_CTX *outer, pnl_hmac_pads *pads,
                                 const EVP_MD *digest, const unsigned char *key, size_t key_size,
                                 pnl_crypto_watch *watch);

#endif
