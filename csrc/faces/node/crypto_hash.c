/* Hash: a digest or an HMAC that is fed piece by piece. It belongs to no loop or thread, until it
   is used as the Transform that it also is. */
#include "faces/node/crypto_hash.h"

#include "base/buffer.h"
#include "faces/node/stream.h"
#include "io/crypto.h"

/* Less than this is hashed in a few microseconds, which is not worth giving up the GIL for. */
#define LARGE_INPUT (16 * 1024)

typedef struct {
    pnl_stream stream;
    EVP_MD_CTX *inner; /* NULL once digested */
    EVP_MD_CTX *outer; /* of an HMAC */
    Py_ssize_t output_size;
    PyObject *result; /* bytes, once digested: digest() and the stream's end each give it once */
    bool extendable, digest_called;
    /* Guards both contexts. Where there is a GIL, that does until the first large input. No Python
       code runs while it is held, since that code might use this hash. */
    PyThread_type_lock lock;
} hash;

static const pnl_stream_ops ops;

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

static int refuse_finished(void)
{
    return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_CRYPTO_HASH_FINALIZED",
                                   "this hash has been digested already"));
}

/* Takes the lock, or raises if the hash has been digested. */
static int lock_unfinished(hash *self)
{
    lock(self);
    if (self->inner != NULL)
        return 0;
    unlock(self);
    return refuse_finished();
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

static int hash_clear(hash *self)
{
    free_contexts(self);
    if (self->lock != NULL)
        PyThread_free_lock(self->lock);
    self->lock = NULL;
    Py_CLEAR(self->result);
    return pnl_stream_clear(&self->stream);
}

static hash *hash_new(pnl_state *state, bool keyed)
{
    hash *self = pnl_stream_new_unbound(state, state->types.Hash, &ops, PNL_DUPLEX);
    if (self == NULL)
        return NULL;
    if ((!PNL_HAS_GIL && (self->lock = PyThread_allocate_lock()) == NULL) ||
        (self->inner = EVP_MD_CTX_new()) == NULL ||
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

/* The function that converts from or to text in this encoding. */
static PyObject *find_converter(hash *self, PyObject *encoding, bool for_output)
{
    if (!PyUnicode_Check(encoding)) {
        pnl_raise_type(for_output ? "encoding" : "input_encoding", "a str", encoding);
        return NULL;
    }
    PyObject *args[] = {encoding, for_output ? Py_True : Py_False};
    return PyObject_Vectorcall(self->stream.emitter.state->hooks.find_hash_converter, args, 2,
                               NULL);
}

/* Views `data` in place where it can be: a buffer of one piece, or a str of ASCII. */
static int view_input(PyObject *data, PyObject *encode, Py_buffer *view)
{
    bool is_text = PyUnicode_Check(data);
    if (is_text && encode == NULL && PyUnicode_IS_COMPACT_ASCII(data))
        return PyBuffer_FillInfo(view, NULL, PyUnicode_DATA(data), PyUnicode_GET_LENGTH(data), true,
                                 PyBUF_SIMPLE);
    if (!is_text && PyObject_CheckBuffer(data)) {
        if (PyObject_GetBuffer(data, view, PyBUF_FULL_RO) < 0)
            return -1;
        if (PyBuffer_IsContiguous(view, 'C'))
            return 0;
        PyBuffer_Release(view);
    }
    PyObject *bytes =
        is_text && encode ? PyObject_CallOneArg(encode, data) : pnl_bytes_from(data, "data");
    int status = bytes ? PyObject_GetBuffer(bytes, view, PyBUF_SIMPLE) : -1;
    Py_XDECREF(bytes);
    return status;
}

static PyObject *hash_update(hash *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"update", 1, {"data", "input_encoding"}};
    PyObject *values[2] = {0}, *encode = NULL;
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0 ||
        (pnl_given(values[1]) && (encode = find_converter(self, values[1], false)) == NULL))
        return NULL;
    Py_buffer view;
    int status = view_input(values[0], encode, &view);
    Py_XDECREF(encode);
    if (status < 0)
        return NULL;
    status = absorb(self, view.buf, (size_t)view.len);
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

/* Borrowed: the digest, which the first call computes. */
static PyObject *result_of(hash *self)
{
    if (self->result != NULL)
        return self->result;
    PyObject *result = PyBytes_FromStringAndSize(NULL, self->output_size);
    if (result == NULL || lock_unfinished(self) < 0) {
        Py_XDECREF(result);
        return NULL;
    }
    bool succeeded = finish(self, (unsigned char *)PyBytes_AS_STRING(result));
    free_contexts(self);
    unlock(self);
    if (succeeded)
        return self->result = result;
    Py_DECREF(result);
    check_openssl(false);
    return NULL;
}

/* Writes `size` bytes as ASCII, and returns the length of that. */
typedef int (*speller)(unsigned char *text, const unsigned char *data, int size);

static unsigned char hex_digit(unsigned char value)
{
    return value + (value < 10 ? '0' : 'a' - 10);
}

/* Without a table, so that the compiler can vectorise it. */
static int spell_hex(unsigned char *restrict text, const unsigned char *restrict data, int size)
{
    for (size_t i = 0; i < (size_t)size; i++) {
        text[2 * i] = hex_digit(data[i] >> 4);
        text[2 * i + 1] = hex_digit(data[i] & 15);
    }
    return size * 2;
}

static int spell_base64url(unsigned char *text, const unsigned char *data, int size)
{
    EVP_EncodeBlock(text, data, size);
    int length = (size * 4 + 2) / 3; /* without the padding */
    for (int i = 0; i < length; i++)
        text[i] = text[i] == '+' ? '-' : text[i] == '/' ? '_' : text[i];
    return length;
}

/* NULL but for the usual cases, in which Python's converter would cost as much as a short hash. */
static speller find_speller(hash *self, PyObject *encoding)
{
    if (self->output_size > EVP_MAX_MD_SIZE)
        return NULL;
    if (pnl_is_name(encoding, PNL_NAME(self, hex)))
        return spell_hex;
    if (pnl_is_name(encoding, PNL_NAME(self, base64)))
        return EVP_EncodeBlock;
    return pnl_is_name(encoding, PNL_NAME(self, base64url)) ? spell_base64url : NULL;
}

static PyObject *spell_out(speller spell, PyObject *digest)
{
    unsigned char letters[2 * EVP_MAX_MD_SIZE];
    int length =
        spell(letters, (unsigned char *)PyBytes_AS_STRING(digest), (int)PyBytes_GET_SIZE(digest));
    return PyUnicode_DecodeASCII((char *)letters, length, NULL);
}

static PyObject *hash_digest(hash *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"digest", 0, {"encoding"}};
    PyObject *encoding = Py_None, *decode = NULL, *result = NULL;
    if (pnl_arguments_parse(&signature, args, count, keywords, &encoding) < 0)
        return NULL;
    speller spell = find_speller(self, encoding);
    if (encoding != Py_None && !spell && (decode = find_converter(self, encoding, true)) == NULL)
        return NULL;
    if (self->digest_called) {
        refuse_finished();
    } else if ((result = result_of(self)) != NULL) {
        self->digest_called = true;
        if (spell != NULL)
            result = spell_out(spell, result);
        else
            result = decode ? PyObject_CallOneArg(decode, result) : Py_NewRef(result);
    }
    Py_XDECREF(decode);
    return result;
}

static int hash_transform(pnl_stream *stream, PyObject *chunk)
{
    if (absorb((hash *)stream, (unsigned char *)PyBytes_AS_STRING(chunk),
               (size_t)PyBytes_GET_SIZE(chunk)) < 0)
        return -1;
    return pnl_transform_done(stream, NULL, NULL);
}

static int hash_flush(pnl_stream *stream)
{
    PyObject *result = result_of((hash *)stream);
    return result ? pnl_transform_flushed(stream, NULL, result) : -1;
}

static const pnl_stream_ops ops = {
    .read = pnl_transform_read,
    .write = pnl_transform_write,
    .final = pnl_transform_final,
    .transform = hash_transform,
    .flush = hash_flush,
};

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
    hash *copy = hash_new(self->stream.emitter.state, self->outer != NULL);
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
    hash *self = digest ? hash_new(state, keyed) : NULL;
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
    {Py_tp_doc, "A hash or an HMAC in progress, from create_hash or create_hmac. "
                "As a Transform, it puts out the digest of what is written to it."},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, pnl_stream_traverse},
    {Py_tp_clear, hash_clear},
    {Py_tp_methods, methods},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop.crypto.Hash",
    .basicsize = sizeof(hash),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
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
    if (pnl_type_add(module, &spec, state->types.Transform, &state->types.Hash) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
