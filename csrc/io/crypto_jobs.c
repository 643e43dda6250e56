/* The calls that fill a new bytes object: the key derivations, and random bytes. */
#include "io/crypto.h"

#include "base/buffer.h"
#include "base/errors.h"
#include "core/pool.h"
#include "core/thread.h"
#include "proto/pbkdf2_scrypt.h"

#include <openssl/rand.h>

#define RANDOM_BATCH (256 * 1024)
/* So few bytes cost less than the trip to the pool, where they might wait behind hashes. */
#define RANDOM_INLINE 4096

typedef struct request {
    pnl_crypto_status (*fill)(const struct request *, pnl_crypto_watch *);
    PyObject *password, *salt, *output; /* bytes, into which `buffers` points */
    EVP_MD *digest;                     /* owned */
    pnl_kdf_buffers buffers;
    union {
        pnl_pbkdf2_params pbkdf2;
        pnl_scrypt_params scrypt;
    };
    pnl_crypto_outcome outcome;
} request;

typedef struct {
    pnl_job job;
    request request;
} crypto_job;

static void request_run(request *self, pnl_crypto_watch *watch)
{
    self->outcome = pnl_crypto_outcome_of(self->fill(self, watch));
}

static PyObject *request_result(request *self)
{
    return pnl_crypto_check(self->outcome) < 0 ? NULL : Py_NewRef(self->output);
}

static void request_release(request *self)
{
    pnl_crypto_drop_secret(self->password);
    Py_XDECREF(self->salt);
    /* An output that was never filled has nothing to hide, and may have no pages yet. */
    if (self->outcome.status == PNL_CRYPTO_DONE)
        pnl_crypto_drop_secret(self->output);
    else
        Py_XDECREF(self->output);
    EVP_MD_free(self->digest);
}

static request request_new(pnl_crypto_status (*fill)(const request *, pnl_crypto_watch *))
{
    return (request){.fill = fill, .outcome.status = PNL_CRYPTO_STOPPED};
}

static int take_secrets(request *self, PyObject *password, PyObject *salt)
{
    if ((self->password = pnl_bytes_from(password, "password")) == NULL ||
        (self->salt = pnl_bytes_from(salt, "salt")) == NULL)
        return -1;
    self->buffers.password = (unsigned char *)PyBytes_AS_STRING(self->password);
    self->buffers.password_size = (size_t)PyBytes_GET_SIZE(self->password);
    self->buffers.salt = (unsigned char *)PyBytes_AS_STRING(self->salt);
    self->buffers.salt_size = (size_t)PyBytes_GET_SIZE(self->salt);
    return 0;
}

static int make_output(request *self, PyObject *length, const char *argument, Py_ssize_t least)
{
    Py_ssize_t size;
    if (pnl_crypto_parse_int(length, argument, least, PNL_CRYPTO_MAX, &size) < 0 ||
        (self->output = pnl_bytes_to_fill((size_t)size)) == NULL)
        return -1;
    self->buffers.key = (unsigned char *)PyBytes_AS_STRING(self->output);
    self->buffers.key_size = (size_t)size;
    return 0;
}

/* A request as a pool job */

static bool job_step(pnl_job *job)
{
    pnl_crypto_watch watch = pnl_crypto_job_enter(&job->cancelled);
    request_run(&((crypto_job *)job)->request, &watch);
    pnl_crypto_job_leave();
    return false;
}

static PyObject *job_result(pnl_job *job)
{
    return request_result(&((crypto_job *)job)->request);
}

static void job_release(pnl_job *job)
{
    request_release(&((crypto_job *)job)->request);
}

#define JOB_KIND(text, run)                                                                        \
    {.name = text,                                                                                 \
     .lane = PNL_LANE_COMPUTE,                                                                     \
     .at_exit = PNL_EXIT_JOIN,                                                                     \
     .step = run,                                                                                  \
     .result = job_result,                                                                         \
     .release = job_release}

static const pnl_job_kind scrypt_kind = JOB_KIND("scrypt", job_step);
static const pnl_job_kind random_kind = JOB_KIND("random_bytes", job_step);

static PyObject *request_abandon(request *self)
{
    request_release(self);
    return NULL;
}

/* Takes over what the request owns. One that has been run already skips the pool. */
static PyObject *request_start(request *self, PyObject *module, const pnl_job_kind *kind,
                               PyObject *callback)
{
    pnl_loop *loop = pnl_loop_current(pnl_state_of(module));
    crypto_job *job = loop ? pnl_job_new(loop, kind, sizeof(*job)) : NULL;
    if (job == NULL)
        return request_abandon(self);
    job->request = *self;
    job->job.finished = self->outcome.status != PNL_CRYPTO_STOPPED;
    return pnl_job_start(&job->job, callback, true);
}

/* PBKDF2 */

static pnl_crypto_status fill_pbkdf2(const request *self, pnl_crypto_watch *watch)
{
    return pnl_pbkdf2_derive(&self->pbkdf2, &self->buffers, 1, watch);
}

static bool is_one_block(const request *self)
{
    return self->buffers.key_size <= (size_t)EVP_MD_get_size(self->digest);
}

static bool can_share_lanes(const pnl_job *job, const pnl_job *other)
{
    const request *ours = &((crypto_job *)job)->request, *theirs = &((crypto_job *)other)->request;
    return theirs->pbkdf2.iterations == ours->pbkdf2.iterations && is_one_block(theirs) &&
           EVP_MD_get_type(theirs->digest) == EVP_MD_get_type(ours->digest);
}

/* A key of one block would leave lanes empty, so it fills them with keys that are waiting. */
static bool pbkdf2_step(pnl_job *job)
{
    request *first = &((crypto_job *)job)->request;
    const pnl_pbkdf2_kernel *kernel = pnl_pbkdf2_kernel_for(&first->pbkdf2);
    if (kernel != NULL && is_one_block(first))
        pnl_pool_take_along(job, can_share_lanes, kernel->break_even - 1, kernel->width - 1);
    pnl_kdf_buffers buffers[PNL_PBKDF2_MAX_LANES];
    size_t count = 0;
    for (pnl_job *each = job; each != NULL; each = each->along)
        buffers[count++] = ((crypto_job *)each)->request.buffers;
    pnl_crypto_watch watch = pnl_crypto_job_enter(&job->cancelled);
    pnl_crypto_outcome outcome =
        pnl_crypto_outcome_of(pnl_pbkdf2_derive(&first->pbkdf2, buffers, count, &watch));
    pnl_crypto_job_leave();
    for (pnl_job *each = job; each != NULL; each = each->along)
        ((crypto_job *)each)->request.outcome = outcome;
    return false;
}

static const pnl_job_kind pbkdf2_kind = JOB_KIND("pbkdf2", pbkdf2_step);

/* The last argument is the callback, or for the synchronous call the widest lanes to use. */
static int parse_pbkdf2(request *self, PyObject *module, PyObject *args, PyObject **last)
{
    PyObject *password, *salt, *iterations, *keylen, *digest;
    Py_ssize_t count;
    if (!PyArg_UnpackTuple(args, "pbkdf2", 5, 6, &password, &salt, &iterations, &keylen, &digest,
                           last) ||
        take_secrets(self, password, salt) < 0 ||
        pnl_crypto_parse_int(iterations, "iterations", 1, PNL_CRYPTO_MAX, &count) < 0 ||
        make_output(self, keylen, "keylen", 1) < 0 ||
        (self->digest = pnl_crypto_find_digest(pnl_state_of(module), digest, "digest", true)) ==
            NULL)
        return -1;
    self->pbkdf2 = (pnl_pbkdf2_params){self->digest, (uint32_t)count, PNL_PBKDF2_MAX_LANES};
    return 0;
}

static PyObject *pbkdf2(PyObject *module, PyObject *args)
{
    request self = request_new(fill_pbkdf2);
    PyObject *callback = NULL;
    if (parse_pbkdf2(&self, module, args, &callback) < 0)
        return request_abandon(&self);
    return request_start(&self, module, &pbkdf2_kind, callback);
}

static PyObject *pbkdf2_sync(PyObject *module, PyObject *args)
{
    request self = request_new(fill_pbkdf2);
    PyObject *max_lanes = NULL;
    Py_ssize_t lanes = PNL_PBKDF2_MAX_LANES;
    if (parse_pbkdf2(&self, module, args, &max_lanes) < 0 ||
        (max_lanes != NULL && pnl_crypto_parse_int(max_lanes, "max_lanes", 1, lanes, &lanes) < 0))
        return request_abandon(&self);
    self.pbkdf2.max_lanes = (unsigned)lanes;

    pnl_crypto_section section;
    pnl_crypto_section_enter(&section, true);
    request_run(&self, &section.watch);
    pnl_crypto_section_leave(&section);
    PyObject *key = request_result(&self);
    request_release(&self);
    return key;
}

static PyObject *pbkdf2_lanes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    const pnl_pbkdf2_kernel *kernel = pnl_sha512_kernel_select(PNL_PBKDF2_MAX_LANES);
    return PyLong_FromUnsignedLong(kernel ? kernel->width : 1);
}

/* scrypt */

static pnl_crypto_status fill_scrypt(const request *self, pnl_crypto_watch *watch)
{
    return pnl_scrypt_derive(&self->scrypt, &self->buffers, watch);
}

static int check_scrypt(const pnl_scrypt_params *params, size_t maxmem)
{
    const char *code = "ERR_CRYPTO_INVALID_SCRYPT_PARAMS", *rule = pnl_scrypt_check(params);
    if (rule != NULL)
        return pnl_raise(pnl_error_new(PyExc_ValueError, code, "%s", rule));
    size_t needed = pnl_scrypt_memory(params);
    if (needed > maxmem)
        return pnl_raise(pnl_error_new(PyExc_ValueError, code,
                                       "maxmem must be at least %zu for these parameters, not %zu",
                                       needed, maxmem));
    return 0;
}

static int parse_scrypt(request *self, PyObject *args, PyObject **callback)
{
    PyObject *password, *salt, *keylen, *cost, *block_size, *parallelization, *maxmem;
    Py_ssize_t n, r, p, limit;
    if (!PyArg_UnpackTuple(args, "scrypt", 8, 8, &password, &salt, &keylen, &cost, &block_size,
                           &parallelization, &maxmem, callback) ||
        take_secrets(self, password, salt) < 0 || make_output(self, keylen, "keylen", 0) < 0 ||
        pnl_crypto_parse_int(cost, "cost (N)", 2, PY_SSIZE_T_MAX, &n) < 0 ||
        pnl_crypto_parse_int(block_size, "block_size (r)", 1, PNL_CRYPTO_MAX, &r) < 0 ||
        pnl_crypto_parse_int(parallelization, "parallelization (p)", 1, PNL_CRYPTO_MAX, &p) < 0 ||
        pnl_crypto_parse_int(maxmem, "maxmem", 0, PY_SSIZE_T_MAX, &limit) < 0)
        return -1;
    self->scrypt = (pnl_scrypt_params){(uint64_t)n, (uint32_t)r, (uint32_t)p};
    return check_scrypt(&self->scrypt, (size_t)limit);
}

static PyObject *scrypt(PyObject *module, PyObject *args)
{
    request self = request_new(fill_scrypt);
    PyObject *callback;
    if (parse_scrypt(&self, args, &callback) < 0)
        return request_abandon(&self);
    return request_start(&self, module, &scrypt_kind, callback);
}

/* Random bytes */

static pnl_crypto_status fill_random(const request *self, pnl_crypto_watch *watch)
{
    size_t size = self->buffers.key_size;
    for (size_t at = 0; at < size; at += RANDOM_BATCH) {
        if (pnl_crypto_should_stop(watch))
            return PNL_CRYPTO_STOPPED;
        if (RAND_bytes(self->buffers.key + at, (int)Py_MIN(size - at, RANDOM_BATCH)) != 1)
            return PNL_CRYPTO_FAILED;
    }
    return PNL_CRYPTO_DONE;
}

static PyObject *random_bytes(PyObject *module, PyObject *args)
{
    request self = request_new(fill_random);
    PyObject *size, *callback;
    if (!PyArg_UnpackTuple(args, "random_bytes", 2, 2, &size, &callback) ||
        make_output(&self, size, "size", 0) < 0)
        return request_abandon(&self);
    if (self.buffers.key_size <= RANDOM_INLINE && pnl_pool_is_fair())
        request_run(&self, &(pnl_crypto_watch){0});
    return request_start(&self, module, &random_kind, callback);
}

static PyMethodDef functions[] = {
    {"pbkdf2", pbkdf2, METH_VARARGS, NULL},
    {"pbkdf2_sync", pbkdf2_sync, METH_VARARGS, NULL},
    {"pbkdf2_lanes", pbkdf2_lanes, METH_NOARGS, NULL},
    {"scrypt", scrypt, METH_VARARGS, NULL},
    {"random_bytes", random_bytes, METH_VARARGS, NULL},
    {0},
};

int pnl_crypto_jobs_setup(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
