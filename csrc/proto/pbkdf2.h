/* PBKDF2-HMAC (RFC 8018, section 5.2), in batches between which it can stop. */
#ifndef PNL_PROTO_PBKDF2_H
#define PNL_PROTO_PBKDF2_H

#include <stdint.h>

#include "proto/pbkdf2_hmac.h"
#include "proto/pbkdf2_kernel.h"

/* What every key derivation takes and fills. All of it is borrowed. */
typedef struct {
    const unsigned char *password, *salt;
    size_t password_size, salt_size;
    unsigned char *key;
    size_t key_size;
} pnl_kdf_buffers;

typedef struct {
    const EVP_MD *digest; /* one that pnl_hmac_accepts */
    uint32_t iterations;  /* at least 1 */
    unsigned max_lanes;   /* the widest kernel to use; 1 for none */
} pnl_pbkdf2_params;

/* The kernel that a derivation would use, or NULL. */
const pnl_pbkdf2_kernel *pnl_pbkdf2_kernel_for(const pnl_pbkdf2_params *params);

/* Fills `count` keys, each of fewer than 2^32 blocks. Unless that is done, no part of any is left.
 */
pnl_crypto_status pnl_pbkdf2_derive(const pnl_pbkdf2_params *params, const pnl_kdf_buffers *buffers,
                                    size_t count, pnl_crypto_watch *watch);

#endif
