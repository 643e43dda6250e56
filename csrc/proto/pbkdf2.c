#include "proto/pbkdf2.h"

#include <string.h>

#include <openssl/crypto.h>

#include "proto/pbkdf2_midstate.h"

enum {
    MAX_PAD_SIZE = 144, /* SHA3-224 has the largest block */
    MIDSTATE_BATCH = 128,
    EVP_BATCH = 32,
    ABSORB_BATCH = 32 * 1024,
    STACK_RESIDUE = 16 * 1024,
};

typedef struct {
    const pnl_pbkdf2_params *params;
    pnl_kdf_watch *watch;
    size_t digest_size;
    size_t written; /* bytes of the key so far */
    /* The hash after the inner pad, after the outer pad, and after the inner pad and the salt. */
    EVP_MD_CTX *inner, *outer, *salted;
    EVP_MD_CTX *scratch;
    unsigned char inner_pad[MAX_PAD_SIZE], outer_pad[MAX_PAD_SIZE];
    bool has_midstate;
    pnl_midstate midstate;
    pnl_pbkdf2_group group;
} derivation;

bool pnl_kdf_should_stop(pnl_kdf_watch *watch)
{
    if (watch->cancelled != NULL && atomic_load_explicit(watch->cancelled, memory_order_relaxed))
        return true;
    return watch->interrupted != NULL && watch->interrupted(watch);
}

bool pnl_pbkdf2_accepts(const EVP_MD *digest)
{
    int size = EVP_MD_get_size(digest), block_size = EVP_MD_get_block_size(digest);

    return !(EVP_MD_get_flags(digest) & EVP_MD_FLAG_XOF) && size > 0 && size <= EVP_MAX_MD_SIZE &&
           size <= block_size && block_size <= MAX_PAD_SIZE;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static pnl_kdf_status absorb(derivation *self, EVP_MD_CTX *hash, const unsigned char *data,
                             size_t size)
{
    for (size_t at = 0; at < size; at += ABSORB_BATCH) {
        if (pnl_kdf_should_stop(self->watch))
            return PNL_KDF_STOPPED;
        if (!EVP_DigestUpdate(hash, data + at, smaller(size - at, ABSORB_BATCH)))
            return PNL_KDF_FAILED;
    }
    return PNL_KDF_DONE;
}

/* RFC 2104: a key that is longer than a block is replaced by its hash. */
static pnl_kdf_status shorten_password(derivation *self, const pnl_kdf_buffers *buffers)
{
    if (!EVP_DigestInit_ex(self->scratch, self->params->digest, NULL))
        return PNL_KDF_FAILED;
    pnl_kdf_status status = absorb(self, self->scratch, buffers->password, buffers->password_size);
    if (status == PNL_KDF_DONE && !EVP_DigestFinal_ex(self->scratch, self->inner_pad, NULL))
        return PNL_KDF_FAILED;
    return status;
}

static pnl_kdf_status hash_pads(derivation *self, const pnl_kdf_buffers *buffers)
{
    const EVP_MD *digest = self->params->digest;
    size_t pad_size = (size_t)EVP_MD_get_block_size(digest);

    if (buffers->password_size > pad_size) {
        pnl_kdf_status status = shorten_password(self, buffers);
        if (status != PNL_KDF_DONE)
            return status;
    } else if (buffers->password_size > 0) {
        memcpy(self->inner_pad, buffers->password, buffers->password_size);
    }
    for (size_t i = 0; i < pad_size; i++) {
        self->outer_pad[i] = self->inner_pad[i] ^ 0x5c;
        self->inner_pad[i] ^= 0x36;
    }
    self->has_midstate = pnl_midstate_init(&self->midstate, digest, self->inner_pad,
                                           self->outer_pad, self->params->max_lanes);
    bool ok = EVP_DigestInit_ex(self->inner, digest, NULL) &&
              EVP_DigestUpdate(self->inner, self->inner_pad, pad_size) &&
              EVP_DigestInit_ex(self->outer, digest, NULL) &&
              EVP_DigestUpdate(self->outer, self->outer_pad, pad_size) &&
              EVP_MD_CTX_copy_ex(self->salted, self->inner);
    return ok ? PNL_KDF_DONE : PNL_KDF_FAILED;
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

static pnl_kdf_status finish_group(derivation *self)
{
    uint32_t left = self->params->iterations - 1;

    while (!pnl_kdf_should_stop(self->watch)) {
        if (left == 0)
            return PNL_KDF_DONE;
        uint32_t batch = (uint32_t)smaller(left, self->has_midstate ? MIDSTATE_BATCH : EVP_BATCH);
        if (self->has_midstate)
            pnl_midstate_iterate(&self->midstate, &self->group, batch);
        else if (!iterate_evp(self, batch))
            return PNL_KDF_FAILED;
        left -= batch;
    }
    return PNL_KDF_STOPPED;
}

static pnl_kdf_status fill_key(derivation *self, unsigned char *key, size_t key_size)
{
    size_t size = self->digest_size, blocks = (key_size + size - 1) / size;
    size_t width = self->has_midstate ? pnl_midstate_width(&self->midstate) : 1;

    for (size_t first = 0; first < blocks; first += width) {
        self->group.count = (unsigned)smaller(blocks - first, width);
        if (!begin_group(self, (uint32_t)first + 1))
            return PNL_KDF_FAILED;
        pnl_kdf_status status = finish_group(self);
        if (status != PNL_KDF_DONE)
            return status;
        for (unsigned i = 0; i < self->group.count; i++) {
            size_t part = smaller(key_size - self->written, size);
            memcpy(key + self->written, self->group.sum[i], part);
            self->written += part;
        }
    }
    return PNL_KDF_DONE;
}

static __attribute__((noinline)) pnl_kdf_status derive(derivation *self,
                                                       const pnl_kdf_buffers *buffers)
{
    if (!self->inner || !self->outer || !self->salted || !self->scratch)
        return PNL_KDF_NO_MEMORY;
    pnl_kdf_status status = hash_pads(self, buffers);
    if (status == PNL_KDF_DONE)
        status = absorb(self, self->salted, buffers->salt, buffers->salt_size);
    if (status == PNL_KDF_DONE)
        status = fill_key(self, buffers->key, buffers->key_size);
    return status;
}

/* The kernels spill registers to stack slots that C cannot name. This frame lies over theirs. */
static __attribute__((noinline)) void cleanse_stack(void)
{
    unsigned char residue[STACK_RESIDUE];
    OPENSSL_cleanse(residue, sizeof residue);
}

pnl_kdf_status pnl_pbkdf2_derive(const pnl_pbkdf2_params *params, const pnl_kdf_buffers *buffers,
                                 pnl_kdf_watch *watch)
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
    pnl_kdf_status status = derive(&self, buffers);
    size_t written = self.written;

    cleanse_stack();
    EVP_MD_CTX_free(self.inner);
    EVP_MD_CTX_free(self.outer);
    EVP_MD_CTX_free(self.salted);
    EVP_MD_CTX_free(self.scratch);
    OPENSSL_cleanse(&self, sizeof self);
    if (status != PNL_KDF_DONE)
        OPENSSL_cleanse(buffers->key, written);
    return status;
}
