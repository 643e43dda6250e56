/* PBKDF2's inner loop for SHA-1 and SHA-2. HMAC's pads are hashed once, so that an iteration is
 * two runs of the block function, with no padding, allocation or dispatch. */
#ifndef PNL_PROTO_PBKDF2_MIDSTATE_H
#define PNL_PROTO_PBKDF2_MIDSTATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <openssl/evp.h>

#include "proto/sha512_lanes.h"

enum { PNL_PBKDF2_GROUP = PNL_SHA512_MAX_LANES };

/* Output blocks that are computed together. Of RFC 8018's names, `link` is U and `sum` is T. */
typedef struct {
    unsigned count;
    unsigned char link[PNL_PBKDF2_GROUP][EVP_MAX_MD_SIZE];
    unsigned char sum[PNL_PBKDF2_GROUP][EVP_MAX_MD_SIZE];
} pnl_pbkdf2_group;

typedef union {
    uint32_t narrow[8];
    uint64_t wide[8];
} pnl_sha_state;

typedef struct {
    const struct pnl_sha_variant *variant;
    const pnl_sha512_kernel *kernel; /* NULL without lanes */
    pnl_sha_state inner, outer;
} pnl_midstate;

/* False if `digest` is none of SHA-1, SHA-224, SHA-256, SHA-384 and SHA-512. */
bool pnl_midstate_init(pnl_midstate *midstate, const EVP_MD *digest, const unsigned char *inner_pad,
                       const unsigned char *outer_pad, unsigned max_lanes);

/* The most blocks that a group should hold. */
unsigned pnl_midstate_width(const pnl_midstate *midstate);

/* Repeats `link = HMAC(link); sum ^= link` for each block of the group. */
void pnl_midstate_iterate(const pnl_midstate *midstate, pnl_pbkdf2_group *group,
                          uint32_t iterations);

#endif
