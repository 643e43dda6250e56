#include "proto/pbkdf2_scrypt.h"

#include <stdlib.h>
#include <string.h>

#include <openssl/crypto.h>

#include "proto/huge_pages.h"

enum {
    CELL_WORDS = 16,
    BATCH_CELLS = 1024,
};

typedef uint32_t row __attribute__((vector_size(16)));

/* What Salsa20 works on. One of scrypt's blocks is 2r of these. While it is mixed, a row holds one
 * of its diagonals, so that each step of a round is the same in all four lanes. */
typedef union {
    uint32_t words[CELL_WORDS];
    row rows[4];
} cell;

/* Which of Salsa20's words is kept in this place. */
#define WORD_AT(place) ((place) * 5 % CELL_WORDS)
enum { PLACE_OF_WORD_1 = 13 };

typedef struct {
    size_t cost, block_cells;
    cell *table;    /* `cost` blocks */
    cell *work[2];  /* a block each */
    size_t touched; /* blocks of the table that have been written */
    unsigned unwatched_cells;
    pnl_crypto_watch *watch;
} mixer;

const char *pnl_scrypt_check(const pnl_scrypt_params *params)
{
    if (params->cost < 2 || (params->cost & (params->cost - 1)) != 0)
        return "cost (N) must be a power of two, and at least 2";
    if (params->block_size < 4 && params->cost >> (16 * params->block_size) != 0)
        return "cost (N) must be less than 2 ** (16 * block_size)";
    if ((uint64_t)params->block_size * params->parallelization >= 1u << 30)
        return "block_size (r) times parallelization (p) must be less than 2 ** 30";
    return NULL;
}

size_t pnl_scrypt_memory(const pnl_scrypt_params *params)
{
    uint64_t blocks = params->cost + 2 + params->parallelization;
    size_t size;

    if (__builtin_mul_overflow(blocks, (uint64_t)params->block_size * 2 * sizeof(cell), &size))
        return SIZE_MAX;
    return size;
}

#define TURN(x, by)                                                                                \
    ((row){(x)[(by) % 4], (x)[((by) + 1) % 4], (x)[((by) + 2) % 4], (x)[((by) + 3) % 4]})

static inline row rotate(row words, unsigned bits)
{
    return words << bits ^ words >> (32 - bits);
}

/* x = Salsa20/8(x ^ in) */
static inline void salsa(cell *x, const cell *in)
{
#pragma GCC unroll 4
    for (unsigned i = 0; i < 4; i++)
        x->rows[i] ^= in->rows[i];
    row a = x->rows[0], b = x->rows[1], c = x->rows[2], d = x->rows[3];
#pragma GCC unroll 8
    for (unsigned i = 0; i < 8; i++) {
        b ^= rotate(a + d, 7);
        c ^= rotate(b + a, 9);
        d ^= rotate(c + b, 13);
        a ^= rotate(d + c, 18);
        /* Columns and rows take turns. */
        row next_b = TURN(d, 1);
        d = TURN(b, 3);
        c = TURN(c, 2);
        b = next_b;
    }
    *x = (cell){.rows = {x->rows[0] + a, x->rows[1] + b, x->rows[2] + c, x->rows[3] + d}};
}

/* scryptBlockMix, section 4. False if it was told to stop. */
static bool mix_block(mixer *self, cell *out, const cell *in)
{
    cell x = in[self->block_cells - 1];

    for (size_t i = 0; i < self->block_cells; i++) {
        salsa(&x, &in[i]);
        out[i / 2 + i % 2 * (self->block_cells / 2)] = x;
        if (++self->unwatched_cells % BATCH_CELLS == 0 && pnl_crypto_should_stop(self->watch))
            return false;
    }
    return true;
}

static void xor_cells(cell *restrict target, const cell *restrict source, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (unsigned j = 0; j < CELL_WORDS; j++)
            target[i].words[j] ^= source[i].words[j];
}

static uint32_t little_endian(uint32_t word)
{
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? __builtin_bswap32(word) : word;
}

static void copy_to_diagonals(cell *target, const cell *source, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (unsigned j = 0; j < CELL_WORDS; j++)
            target[i].words[j] = little_endian(source[i].words[WORD_AT(j)]);
}

static void copy_from_diagonals(cell *target, const cell *source, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (unsigned j = 0; j < CELL_WORDS; j++)
            target[i].words[WORD_AT(j)] = little_endian(source[i].words[j]);
}

static bool fill_table(mixer *self, const cell *block)
{
    copy_to_diagonals(self->table, block, self->block_cells);
    for (size_t i = 1; i <= self->cost; i++) {
        /* The last block lands in work[0], which follows the table. */
        cell *next = self->table + i * self->block_cells;
        if (i < self->cost && self->touched <= i)
            self->touched = i + 1;
        if (!mix_block(self, next, next - self->block_cells))
            return false;
    }
    return true;
}

/* scryptROMix, section 5. False if it was told to stop. */
static bool mix_with_table(mixer *self, cell *block)
{
    if (!fill_table(self, block))
        return false;
    for (size_t i = 0; i < self->cost; i++) {
        cell *current = self->work[i % 2];
        const uint32_t *last = current[self->block_cells - 1].words;
        size_t index = ((uint64_t)last[PLACE_OF_WORD_1] << 32 | last[0]) & (self->cost - 1);
        xor_cells(current, self->table + index * self->block_cells, self->block_cells);
        if (!mix_block(self, self->work[(i + 1) % 2], current))
            return false;
    }
    copy_from_diagonals(block, self->work[0], self->block_cells);
    return true;
}

/* `memory` holds the table, the two work blocks, and the p blocks that are mixed. */
static pnl_crypto_status derive(const pnl_scrypt_params *params, const pnl_kdf_buffers *buffers,
                                pnl_crypto_watch *watch, cell *memory)
{
    const pnl_pbkdf2_params once = {.digest = EVP_sha256(), .iterations = 1, .max_lanes = 1};
    size_t cost = (size_t)params->cost, cells = 2 * (size_t)params->block_size;
    mixer self = {.cost = cost,
                  .block_cells = cells,
                  .table = memory,
                  .work = {memory + cost * cells, memory + (cost + 1) * cells},
                  .watch = watch};
    cell *blocks = memory + (cost + 2) * cells;
    pnl_kdf_buffers expand = *buffers, finish = *buffers;

    finish.salt = expand.key = (unsigned char *)blocks;
    finish.salt_size = expand.key_size = params->parallelization * cells * sizeof(cell);
    pnl_crypto_status status = pnl_pbkdf2_derive(&once, &expand, 1, watch);
    if (status != PNL_CRYPTO_DONE)
        return status;
    for (size_t i = 0; i < params->parallelization && status == PNL_CRYPTO_DONE; i++)
        if (!mix_with_table(&self, blocks + i * cells))
            status = PNL_CRYPTO_STOPPED;
    if (status == PNL_CRYPTO_DONE)
        status = pnl_pbkdf2_derive(&once, &finish, 1, watch);
    /* Cleansing pages that were never touched would fault them in, and delay a stop. */
    OPENSSL_cleanse(self.table, self.touched * cells * sizeof(cell));
    OPENSSL_cleanse(self.work[0], 2 * cells * sizeof(cell) + expand.key_size);
    return status;
}

pnl_crypto_status pnl_scrypt_derive(const pnl_scrypt_params *params, const pnl_kdf_buffers *buffers,
                                    pnl_crypto_watch *watch)
{
    size_t size = pnl_scrypt_memory(params);
    /* Not aligned_alloc, for which glibc maps fresh pages every time. */
    char *memory = size > SIZE_MAX - sizeof(cell) ? NULL : malloc(size + sizeof(cell));

    if (memory == NULL)
        return PNL_CRYPTO_NO_MEMORY;
    pnl_prefer_huge_pages(memory, size);
    cell *aligned = (cell *)(memory + -(uintptr_t)memory % sizeof(cell));
    pnl_crypto_status status = derive(params, buffers, watch, aligned);
    free(memory);
    return status;
}
