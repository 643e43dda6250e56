/* Hash: a digest or an HMAC that is fed piece by piece. It belongs to no loop or thread. */
#include "io/crypto.h"

#include "base/arguments.h"
#include "base/buffer.h"
#include "base/errors.h"
#include "io/crypto_encoding.h"

/* Less than this is hashed in a few microseconds, which is not worth giving up the GIL for. */
#define LARGE_INPUT (16 * 1024)

typedef struct {
    PyObject_HEAD
    EVP_MD_CTX *inner; /* NULL once digested */
    EVP_MD_CTX *outer; /* of an HMAC */
    Py_ssize_t output_size;
    bool extendable;
    /* Guards both contexts. Until the first large input makes it, the GIL does. No Python code
       runs while it is held, since that code might use this hash. */
    PyThread_type_lock lock;
} hash;

static void lock(hash *self)
{
    if (self->lock == NULL || PyThread_acquire_lock(self->lock, NOWAIT_LOCK))
        return;
    PyThreadState *thread = PyEval_SaveThread();
    PyThread_acquire_lock(self->lock, WAIT_LOCK);
    PyEval_RestoreThread(thread);
}

static void unlock(hash *self)
{
    if (self->lock != NULL)
        PyThread_release_lock(self->lock);
}

/* Takes the lock, or raises if the hash has been digested. */
static int lock_unfinished(hash *self)
{
    lock(self);
    if (self->inner != NULL)
        return 0;
    unlock(self);
    return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_CRYPTO_HASH_FINALIZED",
                                   "digest() has been called on this hash already"));
}

static int check_openssl(bool succeeded)
{
    return pnl_crypto_check(pnl_crypto_outcome_of(succeeded ? PNL_CRYPTO_DONE : PNL_CRYPTO_FAILED));
}

static void free_contexts(hash *self)
{
    EVP_MD_CTX_free(self->inner);
    EVP_MD_CTX_free(self->outer);
    self->inner = self->outer = NULL;
}

static void hash_dealloc(hash *self)
{
    free_contexts(self);
    if (self->lock != NULL)
        PyThread_free_lock(self->lock);
    pnl_object_free(self);
}

static hash *hash_new(PyTypeObject *type, bool keyed)
{
    hash *self = (hash *)type->tp_alloc(type, 0);
    if (self == NULL)
        return NULL;
    if ((self->inner = EVP_MD_CTX_new()) == NULL ||
        (keyed && (self->outer = EVP_MD_CTX_new()) == NULL)) {
        Py_DECREF(self);
        return (hash *)PyErr_NoMemory();
    }
    return self;
}

/* Replaces `size` with `length`, if that is given. */
static int parse_output_length(PyObject *length, bool extendable, Py_ssize_t *size)
{
    if (!pnl_given(length))
        return 0;
    return pnl_crypto_parse_int(length, "output_length", extendable ? 0 : *size,
                                extendable ? PNL_CRYPTO_MAX : *size, size);
}

static int absorb(hash *self, const unsigned char *data, size_t size)
{
    bool large = size >= LARGE_INPUT;
    if (large && self->lock == NULL && (self->lock = PyThread_allocate_lock()) == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    if (lock_unfinished(self) < 0)
        return -1;
    pnl_crypto_section section = {0};
    if (large)
        pnl_crypto_section_enter(&section, false);
    pnl_crypto_outcome outcome =
        pnl_crypto_outcome_of(pnl_digest_absorb(self->inner, data, size, &section.watch));
    unlock(self);
    if (large)
        pnl_crypto_section_leave(&section);
    return pnl_crypto_check(outcome);
}

/* Views `data` in place where it can be: a buffer of one piece, or a str of ASCII. */
static int view_input(PyObject *data, const pnl_crypto_encoding *encoding, Py_buffer *view)
{
    bool is_text = PyUnicode_Check(data);
    if (is_text && encoding == NULL && PyUnicode_IS_COMPACT_ASCII(data))
        return PyBuffer_FillInfo(view, NULL, PyUnicode_DATA(data), PyUnicode_GET_LENGTH(data), true,
                                 PyBUF_SIMPLE);
    if (!is_text && PyObject_CheckBuffer(data)) {
        if (PyObject_GetBuffer(data, view, PyBUF_FULL_RO) < 0)
            return -1;
        if (PyBuffer_IsContiguous(view, 'C'))
            return 0;
        PyBuffer_Release(view);
    }
    PyObject *bytes = is_text && encoding ? encoding->to_bytes(data) : pnl_bytes_from(data, "data");
    int status = bytes ? PyObject_GetBuffer(bytes, view, PyBUF_SIMPLE) : -1;
    Py_XDECREF(bytes);
    return status;
}

static PyObject *hash_update(hash *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"update", 1, {"data", "input_encoding"}};
    PyObject *values[2] = {0};
    const pnl_crypto_encoding *encoding = NULL;
    Py_buffer view;
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0 ||
        (pnl_given(values[1]) &&
         (encoding = pnl_crypto_find_encoding(values[1], "input_encoding", false)) == NULL) ||
        view_input(values[0], encoding, &view) < 0)
        return NULL;
    int status = absorb(self, view.buf, (size_t)view.len);
    PyBuffer_Release(&view);
    return status < 0 ? NULL : Py_NewRef(self);
}

static bool finish(hash *self, unsigned char *output)
{
    size_t size = (size_t)self->output_size;
    if (self->extendable)
        return size == 0 || EVP_DigestFinalXOF(self->inner, output, size);
    if (!EVP_DigestFinal_ex(self->inner, output, NULL))
        return false;
    return self->outer == NULL || (EVP_DigestUpdate(self->outer, output, size) &&
                                   EVP_DigestFinal_ex(self->outer, output, NULL));
}

static int finish_once(hash *self, unsigned char *output)
{
    if (lock_unfinished(self) < 0)
        return -1;
    bool succeeded = finish(self, output);
    free_contexts(self);
    unlock(self);
    return check_openssl(succeeded);
}

static PyObject *hash_digest(hash *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"digest", 0, {"encoding"}};
    PyObject *name = NULL;
    const pnl_crypto_encoding *encoding = NULL;
    if (pnl_arguments_parse(&signature, args, count, keywords, &name) < 0 ||
        (pnl_given(name) && (encoding = pnl_crypto_find_encoding(name, "encoding", true)) == NULL))
        return NULL;
    PyObject *result = PyBytes_FromStringAndSize(NULL, self->output_size);
    if (result == NULL)
        return NULL;
    unsigned char *output = (unsigned char *)PyBytes_AS_STRING(result);
    if (finish_once(self, output) < 0)
        Py_CLEAR(result);
    else if (encoding != NULL)
        Py_SETREF(result, encoding->to_text(output, self->output_size));
    return result;
}

static int copy_contexts(hash *self, hash *copy)
{
    if (lock_unfinished(self) < 0)
        return -1;
    bool succeeded = EVP_MD_CTX_copy_ex(copy->inner, self->inner) &&
                     (self->outer == NULL || EVP_MD_CTX_copy_ex(copy->outer, self->outer));
    unlock(self);
    return check_openssl(succeeded);
}

static PyObject *hash_copy(hash *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"copy", 0, {"output_length"}};
    PyObject *length = NULL;
    if (pnl_arguments_parse(&signature, args, count, keywords, &length) < 0)
        return NULL;
    hash *copy = hash_new(Py_TYPE(self), self->outer != NULL);
    if (copy == NULL)
        return NULL;
    copy->extendable = self->extendable;
    copy->output_size = self->output_size;
    if (parse_output_length(length, copy->extendable, &copy->output_size) < 0 ||
        copy_contexts(self, copy) < 0)
        Py_CLEAR(copy);
    return (PyObject *)copy;
}

static int begin_plain(hash *self, const EVP_MD *digest, PyObject *length)
{
    self->extendable = EVP_MD_get_flags(digest) & EVP_MD_FLAG_XOF;
    if (self->extendable && !pnl_given(length))
        return pnl_raise_type("output_length", "an int for a digest of extendable output", Py_None);
    if (parse_output_length(length, self->extendable, &self->output_size) < 0)
        return -1;
    return check_openssl(EVP_DigestInit_ex(self->inner, digest, NULL));
}

static int begin_keyed(hash *self, const EVP_MD *digest, PyObject *key_object)
{
    PyObject *key = pnl_bytes_from(key_object, "key");
    if (key == NULL)
        return -1;
    pnl_hmac_pads pads;
    pnl_crypto_status status = pnl_hmac_begin(
        self->inner, self->outer, &pads, digest, (unsigned char *)PyBytes_AS_STRING(key),
        (size_t)PyBytes_GET_SIZE(key), &(pnl_crypto_watch){0});
    OPENSSL_cleanse(&pads, sizeof(pads));
    pnl_crypto_drop_secret(key);
    return pnl_crypto_check(pnl_crypto_outcome_of(status));
}

/* `option` is the key if `keyed`, and otherwise the output's length. */
static PyObject *create(pnl_state *state, PyObject *algorithm, PyObject *option, bool keyed)
{
    EVP_MD *digest = pnl_crypto_find_digest(state, algorithm, "algorithm", keyed);
    hash *self = digest ? hash_new(state->types.Hash, keyed) : NULL;
    if (self != NULL) {
        self->output_size = EVP_MD_get_size(digest);
        if ((keyed ? begin_keyed : begin_plain)(self, digest, option) < 0)
            Py_CLEAR(self);
    }
    EVP_MD_free(digest);
    return (PyObject *)self;
}

static PyObject *create_hash(PyObject *module, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"create_hash", 1, {"algorithm", "output_length"}};
    PyObject *values[2] = {0};
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0)
        return NULL;
    return create(pnl_state_of(module), values[0], values[1], false);
}

static PyObject *create_hmac(PyObject *module, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"create_hmac", 2, {"algorithm", "key"}};
    PyObject *values[2] = {0};
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0)
        return NULL;
    return create(pnl_state_of(module), values[0], values[1], true);
}

static PyMethodDef methods[] = {
    {"update", PNL_METHOD(hash_update), PNL_FASTCALL,
     "update($self, data, input_encoding=None)\n--\n\n"
     "Add data, and return the hash. A str is UTF-8 unless an encoding is named."},
    {"digest", PNL_METHOD(hash_digest), PNL_FASTCALL,
     "digest($self, encoding=None)\n--\n\n"
     "End the hash, and return its bytes, or a str such as 'hex' or 'base64'."},
    {"copy", PNL_METHOD(hash_copy), PNL_FASTCALL,
     "copy($self, output_length=None)\n--\n\nReturn a hash that goes on from here by itself."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A hash or an HMAC in progress, from create_hash or create_hmac."},
    {Py_tp_dealloc, hash_dealloc},
    {Py_tp_methods, methods},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop.crypto.Hash",
    .basicsize = sizeof(hash),
    .flags = PNL_INTERNAL_TYPE_FLAGS,
    .slots = slots,
};

static PyMethodDef functions[] = {
    {"create_hash", PNL_METHOD(create_hash), PNL_FASTCALL,
     "create_hash(algorithm, output_length=None)\n--\n\n"
     "Start a hash. Only digests of extendable output, such as 'shake256', need the length."},
    {"create_hmac", PNL_METHOD(create_hmac), PNL_FASTCALL,
     "create_hmac(algorithm, key)\n--\n\nStart an HMAC."},
    {0},
};

int pnl_crypto_hash_setup(PyObject *module, pnl_state *state)
{
    if (pnl_type_add(module, &spec, NULL, &state->types.Hash) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
