/* PBKDF2's inner loop for SHA-1 and SHA-2. HMAC's pads are hashed once, so that an iteration is
 * two runs of the block function, with no padding, allocation or dispatch. */
#ifndef PNL_PROTO_PBKDF2_MIDSTATE_H
#define PNL_PROTO_PBKDF2_MIDSTATE_H

#include "proto/pbkdf2_hmac.h"
#include "proto/pbkdf2_kernel.h"

typedef struct pnl_sha_variant pnl_sha_variant;

/* NULL if `digest` is none of SHA-1, SHA-224, SHA-256, SHA-384 and SHA-512. */
const pnl_sha_variant *pnl_sha_variant_of(const EVP_MD *digest);

void pnl_midstate_init(pnl_midstate *midstate, const pnl_sha_variant *sha,
                       const pnl_hmac_pads *pads);

/* As a kernel's `iterate`, on any processor. */
void pnl_midstate_iterate(const pnl_sha_variant *sha, pnl_pbkdf2_group *group, uint32_t iterations);

#endif
