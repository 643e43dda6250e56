#include "proto/pbkdf2.h"

#include <string.h>

#include <openssl/crypto.h>

#include "proto/pbkdf2_midstate.h"

enum {
    MIDSTATE_BATCH = 128,
    EVP_BATCH = 32,
    STACK_RESIDUE = 16 * 1024,
};

typedef struct {
    const pnl_pbkdf2_params *params;
    pnl_crypto_watch *watch;
    size_t digest_size;
    const pnl_sha_variant *sha;      /* or NULL */
    const pnl_pbkdf2_kernel *kernel; /* or NULL */
    size_t written;                  /* bytes of all the keys so far */
    /* The hash after the inner pad, after the outer pad, and after the inner pad and the salt. */
    EVP_MD_CTX *inner, *outer, *salted;
    EVP_MD_CTX *scratch;
    pnl_hmac_pads pads;
    pnl_midstate midstate;
    pnl_pbkdf2_group group;
    struct {
        unsigned char *start;
        size_t size;
    } places[PNL_PBKDF2_MAX_LANES]; /* of the group's blocks, in their keys */
} derivation;

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static pnl_crypto_status take_password_and_salt(derivation *self, const pnl_kdf_buffers *buffers)
{
    const pnl_pbkdf2_params *params = self->params;
    pnl_crypto_status status =
        pnl_hmac_begin(self->inner, self->outer, &self->pads, params->digest, buffers->password,
                       buffers->password_size, self->watch);

    if (status != PNL_CRYPTO_DONE)
        return status;
    if (self->sha != NULL)
        pnl_midstate_init(&self->midstate, self->sha, &self->pads);
    if (!EVP_MD_CTX_copy_ex(self->salted, self->inner))
        return PNL_CRYPTO_FAILED;
    return pnl_digest_absorb(self->salted, buffers->salt, buffers->salt_size, self->watch);
}

/* The HMAC of whatever `start` has taken in after the inner pad, followed by `data`. */
static bool finish_hmac(derivation *self, const EVP_MD_CTX *start, const unsigned char *data,
                        size_t size, unsigned char *mac)
{
    EVP_MD_CTX *hash = self->scratch;

    return EVP_MD_CTX_copy_ex(hash, start) && EVP_DigestUpdate(hash, data, size) &&
           EVP_DigestFinal_ex(hash, mac, NULL) && EVP_MD_CTX_copy_ex(hash, self->outer) &&
           EVP_DigestUpdate(hash, mac, self->digest_size) && EVP_DigestFinal_ex(hash, mac, NULL);
}

/* Takes the key's block of this index through its first iteration, and into the group. */
static bool add_block(derivation *self, const pnl_kdf_buffers *buffers, size_t index)
{
    unsigned lane = self->group.count++;
    pnl_pbkdf2_block *block = &self->group.blocks[lane];
    size_t number = index + 1, offset = index * self->digest_size;
    const unsigned char suffix[] = {number >> 24, number >> 16, number >> 8, number};

    self->places[lane].start = buffers->key + offset;
    self->places[lane].size = smaller(buffers->key_size - offset, self->digest_size);
    block->midstate = self->midstate;
    if (!finish_hmac(self, self->salted, suffix, sizeof suffix, block->link))
        return false;
    memcpy(block->sum, block->link, self->digest_size);
    return true;
}

/* Without a midstate, a group is one block. */
static bool iterate_evp(derivation *self, uint32_t iterations)
{
    unsigned char *link = self->group.blocks[0].link, *sum = self->group.blocks[0].sum;

    while (iterations--) {
        if (!finish_hmac(self, self->inner, link, self->digest_size, link))
            return false;
        for (size_t i = 0; i < EVP_MAX_MD_SIZE; i++)
            sum[i] ^= link[i];
    }
    return true;
}

static pnl_crypto_status iterate_group(derivation *self)
{
    uint32_t left = self->params->iterations - 1;

    while (!pnl_crypto_should_stop(self->watch)) {
        if (left == 0)
            return PNL_CRYPTO_DONE;
        uint32_t batch = (uint32_t)smaller(left, self->sha ? MIDSTATE_BATCH : EVP_BATCH);
        if (self->kernel != NULL && self->group.count >= self->kernel->break_even)
            self->kernel->iterate(&self->group, batch);
        else if (self->sha != NULL)
            pnl_midstate_iterate(self->sha, &self->group, batch);
        else if (!iterate_evp(self, batch))
            return PNL_CRYPTO_FAILED;
        left -= batch;
    }
    return PNL_CRYPTO_STOPPED;
}

static pnl_crypto_status finish_group(derivation *self)
{
    pnl_crypto_status status = iterate_group(self);

    for (unsigned i = 0; status == PNL_CRYPTO_DONE && i < self->group.count; i++) {
        memcpy(self->places[i].start, self->group.blocks[i].sum, self->places[i].size);
        self->written += self->places[i].size;
    }
    self->group.count = 0;
    return status;
}

/* The key's last blocks may stay in the group, for those of the next key to join. */
static pnl_crypto_status add_key(derivation *self, const pnl_kdf_buffers *buffers)
{
    unsigned width = self->kernel ? self->kernel->width : self->sha ? PNL_PBKDF2_MAX_LANES : 1;
    pnl_crypto_status status = take_password_and_salt(self, buffers);

    for (size_t i = 0; status == PNL_CRYPTO_DONE && i * self->digest_size < buffers->key_size;
         i++) {
        if (!add_block(self, buffers, i))
            return PNL_CRYPTO_FAILED;
        if (self->group.count == width)
            status = finish_group(self);
    }
    return status;
}

static __attribute__((noinline)) pnl_crypto_status derive(derivation *self,
                                                          const pnl_kdf_buffers *buffers,
                                                          size_t count)
{
    if (!self->inner || !self->outer || !self->salted || !self->scratch)
        return PNL_CRYPTO_NO_MEMORY;
    pnl_crypto_status status = PNL_CRYPTO_DONE;
    for (size_t i = 0; status == PNL_CRYPTO_DONE && i < count; i++)
        status = add_key(self, &buffers[i]);
    return status == PNL_CRYPTO_DONE && self->group.count > 0 ? finish_group(self) : status;
}

/* The kernels spill registers to stack slots that C cannot name. This frame lies over theirs. */
static __attribute__((noinline)) void cleanse_stack(void)
{
    unsigned char residue[STACK_RESIDUE];
    OPENSSL_cleanse(residue, sizeof residue);
}

const pnl_pbkdf2_kernel *pnl_pbkdf2_kernel_for(const pnl_pbkdf2_params *params)
{
    int type = EVP_MD_get_type(params->digest);

    if (type == NID_sha256)
        return pnl_sha256_kernel_select(params->max_lanes);
    return type == NID_sha512 ? pnl_sha512_kernel_select(params->max_lanes) : NULL;
}

pnl_crypto_status pnl_pbkdf2_derive(const pnl_pbkdf2_params *params, const pnl_kdf_buffers *buffers,
                                    size_t count, pnl_crypto_watch *watch)
{
    derivation self = {
        .params = params,
        .watch = watch,
        .digest_size = (size_t)EVP_MD_get_size(params->digest),
        .sha = pnl_sha_variant_of(params->digest),
        .kernel = pnl_pbkdf2_kernel_for(params),
        .inner = EVP_MD_CTX_new(),
        .outer = EVP_MD_CTX_new(),
        .salted = EVP_MD_CTX_new(),
        .scratch = EVP_MD_CTX_new(),
    };
    pnl_crypto_status status = derive(&self, buffers, count);
    size_t written = self.written;

    cleanse_stack();
    EVP_MD_CTX_free(self.inner);
    EVP_MD_CTX_free(self.outer);
    EVP_MD_CTX_free(self.salted);
    EVP_MD_CTX_free(self.scratch);
    OPENSSL_cleanse(&self, sizeof self);
    for (; status != PNL_CRYPTO_DONE && written > 0; buffers++) {
        size_t size = smaller(written, buffers->key_size);
        OPENSSL_cleanse(buffers->key, size);
        written -= size;
    }
    return status;
}
