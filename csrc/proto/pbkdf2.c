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
    size_t written; /* bytes of the key so far */
    /* The hash after the inner pad, after the outer pad, and after the inner pad and the salt. */
    EVP_MD_CTX *inner, *outer, *salted;
    EVP_MD_CTX *scratch;
    pnl_hmac_pads pads;
    bool has_midstate;
    pnl_midstate midstate;
    pnl_pbkdf2_group group;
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
    self->has_midstate = pnl_midstate_init(&self->midstate, params->digest, self->pads.inner,
                                           self->pads.outer, params->max_lanes);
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

/* The first iteration, for the group whose first block has this number. */
static bool begin_group(derivation *self, uint32_t number)
{
    pnl_pbkdf2_group *group = &self->group;

    for (unsigned i = 0; i < group->count; i++, number++) {
        const unsigned char suffix[] = {number >> 24, number >> 16, number >> 8, number};
        if (!finish_hmac(self, self->salted, suffix, sizeof suffix, group->link[i]))
            return false;
        memcpy(group->sum[i], group->link[i], self->digest_size);
    }
    return true;
}

/* Without a midstate, a group is one block. */
static bool iterate_evp(derivation *self, uint32_t iterations)
{
    unsigned char *link = self->group.link[0], *sum = self->group.sum[0];

    while (iterations--) {
        if (!finish_hmac(self, self->inner, link, self->digest_size, link))
            return false;
        for (size_t i = 0; i < EVP_MAX_MD_SIZE; i++)
            sum[i] ^= link[i];
    }
    return true;
}

static pnl_crypto_status finish_group(derivation *self)
{
    uint32_t left = self->params->iterations - 1;

    while (!pnl_crypto_should_stop(self->watch)) {
        if (left == 0)
            return PNL_CRYPTO_DONE;
        uint32_t batch = (uint32_t)smaller(left, self->has_midstate ? MIDSTATE_BATCH : EVP_BATCH);
        if (self->has_midstate)
            pnl_midstate_iterate(&self->midstate, &self->group, batch);
        else if (!iterate_evp(self, batch))
            return PNL_CRYPTO_FAILED;
        left -= batch;
    }
    return PNL_CRYPTO_STOPPED;
}

static pnl_crypto_status fill_key(derivation *self, unsigned char *key, size_t key_size)
{
    size_t size = self->digest_size, blocks = (key_size + size - 1) / size;
    size_t width = self->has_midstate ? pnl_midstate_width(&self->midstate) : 1;

    for (size_t first = 0; first < blocks; first += width) {
        self->group.count = (unsigned)smaller(blocks - first, width);
        if (!begin_group(self, (uint32_t)first + 1))
            return PNL_CRYPTO_FAILED;
        pnl_crypto_status status = finish_group(self);
        if (status != PNL_CRYPTO_DONE)
            return status;
        for (unsigned i = 0; i < self->group.count; i++) {
            size_t part = smaller(key_size - self->written, size);
            memcpy(key + self->written, self->group.sum[i], part);
            self->written += part;
        }
    }
    return PNL_CRYPTO_DONE;
}

static __attribute__((noinline)) pnl_crypto_status derive(derivation *self,
                                                          const pnl_kdf_buffers *buffers)
{
    if (!self->inner || !self->outer || !self->salted || !self->scratch)
        return PNL_CRYPTO_NO_MEMORY;
    pnl_crypto_status status = take_password_and_salt(self, buffers);
    if (status == PNL_CRYPTO_DONE)
        status = fill_key(self, buffers->key, buffers->key_size);
    return status;
}

/* The kernels spill registers to stack slots that C cannot name. This frame lies over theirs. */
static __attribute__((noinline)) void cleanse_stack(void)
{
    unsigned char residue[STACK_RESIDUE];
    OPENSSL_cleanse(residue, sizeof residue);
}

pnl_crypto_status pnl_pbkdf2_derive(const pnl_pbkdf2_params *params, const pnl_kdf_buffers *buffers,
                                    pnl_crypto_watch *watch)
{
    derivation self = {
        .params = params,
        .watch = watch,
        .digest_size = (size_t)EVP_MD_get_size(params->digest),
        .inner = EVP_MD_CTX_new(),
        .outer = EVP_MD_CTX_new(),
        .salted = EVP_MD_CTX_new(),
        .scratch = EVP_MD_CTX_new(),
    };
    pnl_crypto_status status = derive(&self, buffers);
    size_t written = self.written;

    cleanse_stack();
    EVP_MD_CTX_free(self.inner);
    EVP_MD_CTX_free(self.outer);
    EVP_MD_CTX_free(self.salted);
    EVP_MD_CTX_free(self.scratch);
    OPENSSL_cleanse(&self, sizeof self);
    if (status != PNL_CRYPTO_DONE)
        OPENSSL_cleanse(buffers->key, written);
    return status;
}
