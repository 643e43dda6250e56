/* OpenSSL 3 deprecates its block functions, and EVP has nothing in their place. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "proto/pbkdf2_midstate.h"

#include <string.h>

#include <openssl/crypto.h>
#include <openssl/sha.h>

/* Each of these begins with its state words. */
typedef union {
    pnl_sha_state state;
    SHA_CTX sha1;
    SHA256_CTX sha256;
    SHA512_CTX sha512;
} sha_context;

typedef struct pnl_sha_variant {
    int nid;
    unsigned digest_size, block_size;
} sha_variant;

static const sha_variant sha1 = {NID_sha1, SHA_DIGEST_LENGTH, SHA_CBLOCK};
static const sha_variant sha224 = {NID_sha224, SHA224_DIGEST_LENGTH, SHA256_CBLOCK};
static const sha_variant sha256 = {NID_sha256, SHA256_DIGEST_LENGTH, SHA256_CBLOCK};
static const sha_variant sha384 = {NID_sha384, SHA384_DIGEST_LENGTH, SHA512_CBLOCK};
static const sha_variant sha512 = {NID_sha512, SHA512_DIGEST_LENGTH, SHA512_CBLOCK};

/* What takes a variant is inlined, so that each variant gets a loop with constant sizes. */
#define SPECIALISED static inline __attribute__((always_inline))

/* Blocks are written in pieces as wide as the block functions read them: a load that spans
 * several narrower stores waits until they have reached the cache. */
typedef uint32_t piece __attribute__((vector_size(16)));
typedef uint16_t piece_halves __attribute__((vector_size(16)));

/* The last block of a message that is a pad and a digest. */
typedef union {
    unsigned char bytes[SHA512_CBLOCK];
    piece pieces[SHA512_CBLOCK / sizeof(piece)];
} sha_block;

SPECIALISED void transform(const sha_variant *sha, sha_context *context, const unsigned char *block)
{
    if (sha->nid == NID_sha1)
        SHA1_Transform(&context->sha1, block);
    else if (sha->block_size == SHA256_CBLOCK)
        SHA256_Transform(&context->sha256, block);
    else
        SHA512_Transform(&context->sha512, block);
}

SPECIALISED piece to_big_endian(const sha_variant *sha, piece words)
{
    if (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
        return words;
    if (sha->block_size == SHA512_CBLOCK)
        words = (piece){words[1], words[0], words[3], words[2]};
    piece_halves halves = (piece_halves)(words << 16 | words >> 16);
    return (piece)(halves << 8 | halves >> 8);
}

/* Replaces the digest at the start of `block` with the hash of the pad and that digest. */
SPECIALISED void rehash(const sha_variant *sha, const pnl_sha_state *midstate, sha_context *context,
                        sha_block *block)
{
    static const piece position = {0, 4, 8, 12};

    memcpy(&context->state, midstate, sha->block_size / 2);
    transform(sha, context, block->bytes);
#pragma GCC unroll 4
    for (unsigned at = 0; at < sha->digest_size; at += sizeof(piece)) {
        piece words, *target = &block->pieces[at / sizeof(piece)];
        piece in_digest = (piece)(position + at < sha->digest_size);
        memcpy(&words, (unsigned char *)context + at, sizeof words);
        *target = (to_big_endian(sha, words) & in_digest) | (*target & ~in_digest);
    }
}

static void fill_block(const sha_variant *sha, sha_block *block, const unsigned char *digest)
{
    unsigned bits = (sha->block_size + sha->digest_size) * 8;

    memset(block, 0, sizeof *block);
    memcpy(block->bytes, digest, sha->digest_size);
    block->bytes[sha->digest_size] = 0x80;
    block->bytes[sha->block_size - 2] = (unsigned char)(bits >> 8);
    block->bytes[sha->block_size - 1] = (unsigned char)bits;
}

SPECIALISED void accumulate(const sha_variant *sha, unsigned char *sum, const sha_block *block)
{
#pragma GCC unroll 4
    for (unsigned at = 0; at < sha->digest_size; at += sizeof(piece)) {
        piece total;
        memcpy(&total, sum + at, sizeof total);
        total ^= block->pieces[at / sizeof(piece)];
        memcpy(sum + at, &total, sizeof total);
    }
}

/* The blocks take turns, so that the processor can overlap their chains of instructions. */
SPECIALISED void iterate_blocks(const sha_variant *sha, const pnl_midstate *midstate,
                                pnl_pbkdf2_group *group, uint32_t iterations)
{
    const unsigned count = group->count;
    sha_context contexts[PNL_PBKDF2_GROUP];
    sha_block blocks[PNL_PBKDF2_GROUP];

    for (unsigned i = 0; i < count; i++)
        fill_block(sha, &blocks[i], group->link[i]);
    while (iterations--) {
        for (unsigned i = 0; i < count; i++)
            rehash(sha, &midstate->inner, &contexts[i], &blocks[i]);
        for (unsigned i = 0; i < count; i++) {
            rehash(sha, &midstate->outer, &contexts[i], &blocks[i]);
            accumulate(sha, group->sum[i], &blocks[i]);
        }
    }
    for (unsigned i = 0; i < count; i++)
        memcpy(group->link[i], blocks[i].bytes, sha->digest_size);
    OPENSSL_cleanse(contexts, count * sizeof *contexts);
    OPENSSL_cleanse(blocks, count * sizeof *blocks);
}

static void load_lane(uint64_t rows[][PNL_SHA512_MAX_LANES], unsigned lane,
                      const unsigned char *digest)
{
    for (unsigned i = 0; i < SHA512_DIGEST_LENGTH; i++)
        rows[i / 8][lane] = rows[i / 8][lane] << 8 | digest[i];
}

static void store_lane(uint64_t rows[][PNL_SHA512_MAX_LANES], unsigned lane, unsigned char *digest)
{
    for (unsigned i = 0; i < SHA512_DIGEST_LENGTH; i++)
        digest[i] = (unsigned char)(rows[i / 8][lane] >> (56 - i % 8 * 8));
}

static void iterate_lanes(const pnl_midstate *midstate, pnl_pbkdf2_group *group,
                          uint32_t iterations)
{
    pnl_sha512_lanes lanes = {0};

    memcpy(lanes.inner, midstate->inner.wide, sizeof lanes.inner);
    memcpy(lanes.outer, midstate->outer.wide, sizeof lanes.outer);
    for (unsigned i = 0; i < group->count; i++) {
        load_lane(lanes.link, i, group->link[i]);
        load_lane(lanes.sum, i, group->sum[i]);
    }
    midstate->kernel->iterate(&lanes, iterations);
    for (unsigned i = 0; i < group->count; i++) {
        store_lane(lanes.link, i, group->link[i]);
        store_lane(lanes.sum, i, group->sum[i]);
    }
    OPENSSL_cleanse(&lanes, sizeof lanes);
}

void pnl_midstate_iterate(const pnl_midstate *midstate, pnl_pbkdf2_group *group,
                          uint32_t iterations)
{
    if (midstate->kernel != NULL && group->count >= midstate->kernel->break_even)
        iterate_lanes(midstate, group, iterations);
    else if (midstate->variant == &sha1)
        iterate_blocks(&sha1, midstate, group, iterations);
    else if (midstate->variant == &sha224)
        iterate_blocks(&sha224, midstate, group, iterations);
    else if (midstate->variant == &sha256)
        iterate_blocks(&sha256, midstate, group, iterations);
    else if (midstate->variant == &sha384)
        iterate_blocks(&sha384, midstate, group, iterations);
    else
        iterate_blocks(&sha512, midstate, group, iterations);
}

unsigned pnl_midstate_width(const pnl_midstate *midstate)
{
    return midstate->kernel != NULL ? midstate->kernel->width : PNL_PBKDF2_GROUP;
}

/* Returns NULL for a digest without a block function. */
static const sha_variant *begin_hash(sha_context *context, const EVP_MD *digest)
{
    switch (EVP_MD_get_type(digest)) {
    case NID_sha1:
        return SHA1_Init(&context->sha1) ? &sha1 : NULL;
    case NID_sha224:
        return SHA224_Init(&context->sha256) ? &sha224 : NULL;
    case NID_sha256:
        return SHA256_Init(&context->sha256) ? &sha256 : NULL;
    case NID_sha384:
        return SHA384_Init(&context->sha512) ? &sha384 : NULL;
    case NID_sha512:
        return SHA512_Init(&context->sha512) ? &sha512 : NULL;
    default:
        return NULL;
    }
}

static void absorb_pad(const sha_variant *sha, sha_context context, const unsigned char *pad,
                       pnl_sha_state *state)
{
    transform(sha, &context, pad);
    *state = context.state;
    OPENSSL_cleanse(&context, sizeof context);
}

bool pnl_midstate_init(pnl_midstate *midstate, const EVP_MD *digest, const unsigned char *inner_pad,
                       const unsigned char *outer_pad, unsigned max_lanes)
{
    sha_context empty;
    const sha_variant *sha = begin_hash(&empty, digest);

    if (sha == NULL)
        return false;
    midstate->variant = sha;
    midstate->kernel = sha == &sha512 ? pnl_sha512_kernel_select(max_lanes) : NULL;
    absorb_pad(sha, empty, inner_pad, &midstate->inner);
    absorb_pad(sha, empty, outer_pad, &midstate->outer);
    return true;
}
