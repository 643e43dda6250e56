/* scrypt (RFC 7914): PBKDF2 twice, around a mix that needs much memory. OpenSSL has one, but it
 * cannot be stopped, and a process could not exit while it ran. */
#ifndef PNL_PROTO_PBKDF2_SCRYPT_H
#define PNL_PROTO_PBKDF2_SCRYPT_H

#include "proto/pbkdf2.h"

typedef struct {
    uint64_t cost;            /* N */
    uint32_t block_size;      /* r, at least 1 */
    uint32_t parallelization; /* p, at least 1 */
} pnl_scrypt_params;

/* Names the rule that `params` breaks, or returns NULL. */
const char *pnl_scrypt_check(const pnl_scrypt_params *params);

/* The bytes that a derivation allocates, or SIZE_MAX if there are not so many. */
size_t pnl_scrypt_memory(const pnl_scrypt_params *params);

/* Fills the key, given parameters that pass the check. */
pnl_crypto_status pnl_scrypt_derive(const pnl_scrypt_params *params, const pnl_kdf_buffers *buffers,
                                    pnl_crypto_watch *watch);

#endif
