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

struct pnl_sha_variant {
    int nid;
    unsigned digest_size, block_size;
};

typedef pnl_sha_variant sha_variant;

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
SPECIALISED void iterate_blocks(const sha_variant *sha, pnl_pbkdf2_group *group,
                                uint32_t iterations)
{
    const unsigned count = group->count;
    sha_context contexts[PNL_PBKDF2_MAX_LANES];
    sha_block blocks[PNL_PBKDF2_MAX_LANES];

    for (unsigned i = 0; i < count; i++)
        fill_block(sha, &blocks[i], group->blocks[i].link);
    while (iterations--) {
        for (unsigned i = 0; i < count; i++)
            rehash(sha, &group->blocks[i].midstate.inner, &contexts[i], &blocks[i]);
        for (unsigned i = 0; i < count; i++) {
            rehash(sha, &group->blocks[i].midstate.outer, &contexts[i], &blocks[i]);
            accumulate(sha, group->blocks[i].sum, &blocks[i]);
        }
    }
    for (unsigned i = 0; i < count; i++)
        memcpy(group->blocks[i].link, blocks[i].bytes, sha->digest_size);
    OPENSSL_cleanse(contexts, count * sizeof *contexts);
    OPENSSL_cleanse(blocks, count * sizeof *blocks);
}

void pnl_midstate_iterate(const sha_variant *sha, pnl_pbkdf2_group *group, uint32_t iterations)
{
    if (sha == &sha1)
        iterate_blocks(&sha1, group, iterations);
    else if (sha == &sha224)
        iterate_blocks(&sha224, group, iterations);
    else if (sha == &sha256)
        iterate_blocks(&sha256, group, iterations);
    else if (sha == &sha384)
        iterate_blocks(&sha384, group, iterations);
    else
        iterate_blocks(&sha512, group, iterations);
}

const sha_variant *pnl_sha_variant_of(const EVP_MD *digest)
{
    static const sha_variant *const variants[] = {&sha1, &sha224, &sha256, &sha384, &sha512, NULL};
    const sha_variant *const *sha = variants;

    while (*sha != NULL && (*sha)->nid != EVP_MD_get_type(digest))
        sha++;
    return *sha;
}

/* These only store constants, and cannot fail. */
static void begin_hash(const sha_variant *sha, sha_context *context)
{
    if (sha == &sha1)
        SHA1_Init(&context->sha1);
    else if (sha->block_size == SHA256_CBLOCK)
        (sha == &sha224 ? SHA224_Init : SHA256_Init)(&context->sha256);
    else
        (sha == &sha384 ? SHA384_Init : SHA512_Init)(&context->sha512);
}

static void absorb_pad(const sha_variant *sha, const unsigned char *pad, pnl_sha_state *state)
{
    sha_context context;

    begin_hash(sha, &context);
    transform(sha, &context, pad);
    *state = context.state;
    OPENSSL_cleanse(&context, sizeof context);
}

void pnl_midstate_init(pnl_midstate *midstate, const sha_variant *sha, const pnl_hmac_pads *pads)
{
    absorb_pad(sha, pads->inner, &midstate->inner);
    absorb_pad(sha, pads->outer, &midstate->outer);
}
