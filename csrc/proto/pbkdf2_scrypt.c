#include "proto/pbkdf2_scrypt.h"

#include <stdlib.h>
#include <string.h>

#include <openssl/crypto.h>

#include "proto/huge_pages.h"

enum {
    CELL_WORDS = 16,
    BATCH_CELLS = 1024,
};

/* What Salsa20 works on, four words by four. One of scrypt's blocks is 2r of these. */
typedef struct {
    uint32_t words[CELL_WORDS];
} cell;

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

static inline uint32_t rotate(uint32_t word, unsigned bits)
{
    return word << bits | word >> (32 - bits);
}

/* Each row, or each column, counts its places from the diagonal. */
static inline unsigned place(bool is_row, unsigned line, unsigned from_diagonal)
{
    unsigned along = (line + from_diagonal) % 4;
    return is_row ? 4 * line + along : 4 * along + line;
}

/* In plain words: each step waits for the last, and vector steps take twice as long on Zen 5. */
static inline void salsa_round(uint32_t *words, bool by_rows)
{
    static const unsigned bits[] = {7, 9, 13, 18};
#pragma GCC unroll 4
    for (unsigned step = 0; step < 4; step++) {
#pragma GCC unroll 4
        for (unsigned line = 0; line < 4; line++) {
            uint32_t sum =
                words[place(by_rows, line, step)] + words[place(by_rows, line, step + 3)];
            words[place(by_rows, line, step + 1)] ^= rotate(sum, bits[step]);
        }
    }
}

static inline void xor_cells(cell *restrict target, const cell *restrict source, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (unsigned j = 0; j < CELL_WORDS; j++)
            target[i].words[j] ^= source[i].words[j];
}

/* x = Salsa20/8(x ^ in) */
static inline void salsa(cell *x, const cell *in)
{
    xor_cells(x, in, 1);
    cell mixed = *x;
#pragma GCC unroll 4
    for (unsigned i = 0; i < 4; i++) {
        salsa_round(mixed.words, false);
        salsa_round(mixed.words, true);
    }
    for (unsigned i = 0; i < CELL_WORDS; i++)
        x->words[i] += mixed.words[i];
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

static uint32_t little_endian(uint32_t word)
{
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? __builtin_bswap32(word) : word;
}

static void copy_little_endian(cell *target, const cell *source, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (unsigned j = 0; j < CELL_WORDS; j++)
            target[i].words[j] = little_endian(source[i].words[j]);
}

static bool fill_table(mixer *self, const cell *block)
{
    copy_little_endian(self->table, block, self->block_cells);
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
        size_t index = ((uint64_t)last[1] << 32 | last[0]) & (self->cost - 1);
        xor_cells(current, self->table + index * self->block_cells, self->block_cells);
        if (!mix_block(self, self->work[(i + 1) % 2], current))
            return false;
    }
    copy_little_endian(block, self->work[0], self->block_cells);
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
