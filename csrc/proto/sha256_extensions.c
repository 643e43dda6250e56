/* PBKDF2's kernel for SHA-256, on x86's SHA extensions. OpenSSL's block function has the same
 * instructions, but each call takes the digest through memory and reorders it twice. */
#include "proto/pbkdf2_kernel.h"

#include <stddef.h>

#if defined(__x86_64__) && !defined(PNL_PORTABLE)

#include <cpuid.h>
#include <immintrin.h>
#include <stdatomic.h>
#include <stdbool.h>

#define TARGET __attribute__((target("sha,ssse3")))
#define INLINE static inline TARGET __attribute__((always_inline))
#define REVERSE(words) _mm_shuffle_epi32(words, _MM_SHUFFLE(0, 1, 2, 3))

/* A round waits for the one before it, which leaves the processor room for a second block. */
enum { WIDTH = 2 };

/* FIPS 180-4, section 4.2.2. */
static const uint32_t round_constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

/* Eight words in their own order, and in the order that the instructions want a state in. */
typedef struct {
    __m128i first, second;
} words;

typedef struct {
    __m128i abef, cdgh;
} state;

INLINE __m128i load(const void *place)
{
    return _mm_loadu_si128(place);
}

INLINE __m128i swap_bytes(__m128i four)
{
    return _mm_shuffle_epi8(four, _mm_setr_epi32(0x00010203, 0x04050607, 0x08090a0b, 0x0c0d0e0f));
}

INLINE words load_digest(const unsigned char *digest)
{
    return (words){swap_bytes(load(digest)), swap_bytes(load(digest + 16))};
}

INLINE void store_digest(unsigned char *digest, words value)
{
    _mm_storeu_si128((void *)digest, swap_bytes(value.first));
    _mm_storeu_si128((void *)(digest + 16), swap_bytes(value.second));
}

INLINE state load_state(const pnl_sha_state *source)
{
    __m128i dcba = REVERSE(load(source->narrow)), hgfe = REVERSE(load(source->narrow + 4));
    return (state){_mm_unpackhi_epi64(hgfe, dcba), _mm_unpacklo_epi64(hgfe, dcba)};
}

/* Rounds 4i to 4i + 3 of section 6.2.2. `w` holds the schedule's latest 16 words. */
INLINE void four_rounds(state *s, __m128i w[4], size_t i)
{
    if (i >= 4) {
        __m128i latest = w[(i + 3) % 4], seven_back = _mm_alignr_epi8(latest, w[(i + 2) % 4], 4);
        __m128i partial = _mm_sha256msg1_epu32(w[i % 4], w[(i + 1) % 4]);
        w[i % 4] = _mm_sha256msg2_epu32(_mm_add_epi32(partial, seven_back), latest);
    }
    __m128i input = _mm_add_epi32(w[i % 4], load(round_constants + 4 * i));
    s->cdgh = _mm_sha256rnds2_epu32(s->cdgh, s->abef, input);
    s->abef = _mm_sha256rnds2_epu32(s->abef, s->cdgh, _mm_unpackhi_epi64(input, input));
}

/* digest = SHA-256(pad || digest), where `midstate` has taken in the pad. */
INLINE void rehash(unsigned count, const state *midstate, words *digest)
{
    state s[WIDTH];
    __m128i w[WIDTH][4];
    for (unsigned b = 0; b < count; b++) {
        s[b] = midstate[b];
        w[b][0] = digest[b].first;
        w[b][1] = digest[b].second;
        w[b][2] = _mm_setr_epi32(INT32_MIN, 0, 0, 0);
        w[b][3] = _mm_setr_epi32(0, 0, 0, (64 + 32) * 8); /* the bits in the pad and the digest */
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i++) {
        for (unsigned b = 0; b < count; b++)
            four_rounds(&s[b], w[b], i);
    }
    for (unsigned b = 0; b < count; b++) {
        __m128i abef = _mm_add_epi32(s[b].abef, midstate[b].abef);
        __m128i cdgh = _mm_add_epi32(s[b].cdgh, midstate[b].cdgh);
        digest[b] = (words){REVERSE(_mm_unpackhi_epi64(cdgh, abef)),
                            REVERSE(_mm_unpacklo_epi64(cdgh, abef))};
    }
}

/* Inlined with a constant `count`, so that the arrays live in registers. */
INLINE void iterate_blocks(unsigned count, pnl_pbkdf2_block *blocks, uint32_t iterations)
{
    state inner[WIDTH], outer[WIDTH];
    words link[WIDTH], sum[WIDTH];
    for (unsigned b = 0; b < count; b++) {
        inner[b] = load_state(&blocks[b].midstate.inner);
        outer[b] = load_state(&blocks[b].midstate.outer);
        link[b] = load_digest(blocks[b].link);
        sum[b] = load_digest(blocks[b].sum);
    }
    while (iterations--) {
        rehash(count, inner, link);
        rehash(count, outer, link);
        for (unsigned b = 0; b < count; b++)
            sum[b] = (words){sum[b].first ^ link[b].first, sum[b].second ^ link[b].second};
    }
    for (unsigned b = 0; b < count; b++) {
        store_digest(blocks[b].link, link[b]);
        store_digest(blocks[b].sum, sum[b]);
    }
}

static TARGET void iterate(pnl_pbkdf2_group *group, uint32_t iterations)
{
    if (group->count == WIDTH)
        iterate_blocks(WIDTH, group->blocks, iterations);
    else
        iterate_blocks(1, group->blocks, iterations);
}

/* Remembered, since asking leaves a virtual machine for its host. */
static bool has_extensions(void)
{
    static atomic_int known = -1;
    unsigned a, b, c, d;
    if (known < 0)
        known = __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_SHA);
    return known;
}

const pnl_pbkdf2_kernel *pnl_sha256_kernel_select(unsigned max_width)
{
    static const pnl_pbkdf2_kernel kernel = {.width = WIDTH, .break_even = 1, .iterate = iterate};
    return max_width >= WIDTH && has_extensions() ? &kernel : NULL;
}

#else

const pnl_pbkdf2_kernel *pnl_sha256_kernel_select(unsigned max_width)
{
    (void)max_width;
    return NULL;
}

#endif
