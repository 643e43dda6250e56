/* PBKDF2-HMAC (RFC 8018, section 5.2), in batches between which it can stop. */
#ifndef PNL_PROTO_PBKDF2_H
#define PNL_PROTO_PBKDF2_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <openssl/evp.h>

typedef enum {
    PNL_KDF_DONE,
    PNL_KDF_STOPPED,
    PNL_KDF_NO_MEMORY,
    PNL_KDF_FAILED, /* OpenSSL's error queue may say why */
} pnl_kdf_status;

/* How a derivation learns that it should stop. It looks after each batch, a fraction of a
 * millisecond of work. */
typedef struct pnl_kdf_watch {
    const atomic_bool *cancelled;                    /* may be NULL */
    bool (*interrupted)(struct pnl_kdf_watch *self); /* may be NULL */
} pnl_kdf_watch;

bool pnl_kdf_should_stop(pnl_kdf_watch *watch);

/* What every key derivation takes and fills. All of it is borrowed. */
typedef struct {
    const unsigned char *password, *salt;
    size_t password_size, salt_size;
    unsigned char *key;
    size_t key_size;
} pnl_kdf_buffers;

typedef struct {
    const EVP_MD *digest; /* one that pnl_pbkdf2_accepts */
    uint32_t iterations;  /* at least 1 */
    unsigned max_lanes;   /* the widest vector code to use: 8, 4, or 1 for none */
} pnl_pbkdf2_params;

/* Whether HMAC is defined over `digest`, which excludes those of extendable output. */
bool pnl_pbkdf2_accepts(const EVP_MD *digest);

/* Fills the key, which has fewer than 2^32 blocks. Unless that is done, no part of it is left. */
pnl_kdf_status pnl_pbkdf2_derive(const pnl_pbkdf2_params *params, const pnl_kdf_buffers *buffers,
                                 pnl_kdf_watch *watch);

#endif
