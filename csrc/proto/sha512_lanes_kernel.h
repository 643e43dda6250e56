/* The kernel, written once over a vector type. sha512_lanes.c includes this once for each width,
 * with LANES, LANES_TARGET (the instruction set) and LANES_NAME (which suffixes a name) defined. */

#define vector LANES_NAME(vector)
#define LANES_INLINE static inline __attribute__((target(LANES_TARGET), always_inline))
#define SETTLED LANES_NAME(settled)
#define ROTATE(x, bits) ((x) >> (bits) | (x) << (64 - (bits)))

typedef uint64_t vector __attribute__((vector_size(LANES * sizeof(uint64_t))));

/* Keeps the compiler from regrouping the sum that `value` is part of. */
LANES_INLINE vector LANES_NAME(settled)(vector value)
{
    __asm__("" : "+v"(value));
    return value;
}

/* Replaces the schedule's word `i` with the one that is 16 rounds later. */
LANES_INLINE void LANES_NAME(extend)(vector w[16], unsigned i)
{
    vector x = w[(i + 1) % 16], y = w[(i + 14) % 16];
    w[i] += (ROTATE(x, 1) ^ ROTATE(x, 8) ^ x >> 7) + w[(i + 9) % 16] +
            (ROTATE(y, 19) ^ ROTATE(y, 61) ^ y >> 6);
}

/* Round `i` of FIPS 180-4, section 6.4.2. The names move over the state; its words stay put. */
LANES_INLINE void LANES_NAME(round)(vector s[8], unsigned i, vector input)
{
    vector a = s[(0 - i) % 8], b = s[(1 - i) % 8], c = s[(2 - i) % 8], d = s[(3 - i) % 8];
    vector e = s[(4 - i) % 8], f = s[(5 - i) % 8], g = s[(6 - i) % 8], h = s[(7 - i) % 8];
    vector choice = g ^ (e & (f ^ g)), majority = b ^ ((a ^ b) & (b ^ c));

    /* A round waits for the last one's `a` and `e`, so their slowest terms are added last. */
    vector early = SETTLED(SETTLED(SETTLED(h + input) + d) + choice);
    vector next_e = SETTLED(early + (ROTATE(e, 14) ^ ROTATE(e, 18) ^ ROTATE(e, 41)));
    vector late = SETTLED(SETTLED(next_e - d) + majority);
    s[(3 - i) % 8] = next_e;
    s[(7 - i) % 8] = SETTLED(late + (ROTATE(a, 28) ^ ROTATE(a, 34) ^ ROTATE(a, 39)));
}

/* digest = SHA-512(pad || digest), where `midstate` has taken in the pad. */
LANES_INLINE void LANES_NAME(rehash)(const vector midstate[8], vector digest[8])
{
    const vector zero = {0};
    vector s[8], w[16];
#pragma GCC unroll 8
    for (unsigned i = 0; i < 8; i++) {
        s[i] = midstate[i];
        w[i] = digest[i];
        w[i + 8] = zero;
    }
    w[8] += UINT64_C(1) << 63;
    w[15] += (128 + 64) * 8; /* the bits in the pad and the digest */

    /* Unrolled, every index is a constant and both arrays can live in registers. */
#pragma GCC unroll 16
    for (unsigned i = 0; i < 16; i++)
        LANES_NAME(round)(s, i, w[i] + round_constants[i]);
    for (const uint64_t *k = round_constants + 16; k < round_constants + 80; k += 16) {
#pragma GCC unroll 16
        for (unsigned i = 0; i < 16; i++) {
            LANES_NAME(extend)(w, i);
            LANES_NAME(round)(s, i, w[i] + k[i]);
        }
    }
#pragma GCC unroll 8
    for (unsigned i = 0; i < 8; i++)
        digest[i] = s[i] + midstate[i];
}

__attribute__((target(LANES_TARGET))) static void LANES_NAME(iterate)(pnl_pbkdf2_group *group,
                                                                      uint32_t iterations)
{
    vector inner[8] = {0}, outer[8] = {0}, link[8] = {0}, sum[8] = {0};
    for (unsigned lane = 0; lane < group->count; lane++) {
        const pnl_pbkdf2_block *block = &group->blocks[lane];
        for (unsigned i = 0; i < 8; i++) {
            inner[i][lane] = block->midstate.inner.wide[i];
            outer[i][lane] = block->midstate.outer.wide[i];
            link[i][lane] = load_word(block->link, i);
            sum[i][lane] = load_word(block->sum, i);
        }
    }
    while (iterations--) {
        LANES_NAME(rehash)(inner, link);
        LANES_NAME(rehash)(outer, link);
#pragma GCC unroll 8
        for (unsigned i = 0; i < 8; i++)
            sum[i] ^= link[i];
    }
    for (unsigned lane = 0; lane < group->count; lane++) {
        for (unsigned i = 0; i < 8; i++) {
            store_word(group->blocks[lane].link, i, link[i][lane]);
            store_word(group->blocks[lane].sum, i, sum[i][lane]);
        }
    }
}

#undef vector
#undef ROTATE
#undef SETTLED
#undef LANES_INLINE
#undef LANES_NAME
#undef LANES_TARGET
#undef LANES
