/* PBKDF2's inner loop on several blocks at once, by instructions that only some processors have. */
#ifndef PNL_PROTO_PBKDF2_KERNEL_H
#define PNL_PROTO_PBKDF2_KERNEL_H

#include <stdint.h>

#include <openssl/evp.h>

enum { PNL_PBKDF2_MAX_LANES = 8 };

typedef union {
    uint32_t narrow[8];
    uint64_t wide[8];
} pnl_sha_state;

/* The hash's state after each of HMAC's pads, in the host's byte order. */
typedef struct {
    pnl_sha_state inner, outer;
} pnl_midstate;

/* A block of a key in progress. Of RFC 8018's names, `link` is U and `sum` is T. */
typedef struct {
    pnl_midstate midstate;
    unsigned char link[EVP_MAX_MD_SIZE], sum[EVP_MAX_MD_SIZE];
} pnl_pbkdf2_block;

/* Blocks that are computed together. They may be of different keys. */
typedef struct {
    unsigned count;
    pnl_pbkdf2_block blocks[PNL_PBKDF2_MAX_LANES];
} pnl_pbkdf2_group;

typedef struct {
    unsigned width;      /* the most blocks in a group */
    unsigned break_even; /* fewer than this are quicker without the kernel */
    /* Repeats `link = HMAC(link); sum ^= link` for each block. */
    void (*iterate)(pnl_pbkdf2_group *group, uint32_t iterations);
} pnl_pbkdf2_kernel;

/* The widest kernel of at most `max_width` blocks that this processor runs, or NULL. */
const pnl_pbkdf2_kernel *pnl_sha256_kernel_select(unsigned max_width);
const pnl_pbkdf2_kernel *pnl_sha512_kernel_select(unsigned max_width);

#endif
