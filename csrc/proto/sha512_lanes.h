/* PBKDF2's inner loop for SHA-512, on several output blocks at once: one in each vector lane. */
#ifndef PNL_PROTO_SHA512_LANES_H
#define PNL_PROTO_SHA512_LANES_H

#include <stdint.h>

enum { PNL_SHA512_WORDS = 8, PNL_SHA512_MAX_LANES = 8 };

/* Words are in host order. Lanes are the last index, so that a row loads as one vector. */
typedef struct {
    uint64_t inner[PNL_SHA512_WORDS]; /* the hash's state after HMAC's inner pad */
    uint64_t outer[PNL_SHA512_WORDS]; /* and after its outer pad */
    uint64_t link[PNL_SHA512_WORDS][PNL_SHA512_MAX_LANES];
    uint64_t sum[PNL_SHA512_WORDS][PNL_SHA512_MAX_LANES];
} pnl_sha512_lanes;

/* Repeats `link = HMAC(link); sum ^= link` in each of the kernel's lanes. */
typedef void pnl_sha512_kernel_fn(pnl_sha512_lanes *lanes, uint32_t iterations);

typedef struct {
    unsigned width;
    unsigned break_even; /* fewer blocks than this are quicker without lanes */
    pnl_sha512_kernel_fn *iterate;
} pnl_sha512_kernel;

/* The widest kernel of at most `max_width` lanes that this processor runs, or NULL. */
const pnl_sha512_kernel *pnl_sha512_kernel_select(unsigned max_width);

#endif
