/* SecureContext: a key, its certificates and the authorities to trust, from PEM. */
#include "base/errors.h"
#include "io/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>

static PyObject *none_unless(bool done, const char *doing)
{
    if (!done) {
        pnl_tls_raise(doing);
        return NULL;
    }
    ERR_clear_error();
    Py_RETURN_NONE;
}

static PyObject *context_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    int least, most;
    if (!PyArg_ParseTuple(args, "ii", &least, &most))
        return NULL;
    pnl_secure_context *self = (pnl_secure_context *)type->tp_alloc(type, 0);
    if (self == NULL)
        return NULL;
    /* A session is resumed only with the context that made it, and so checked its certificates. */
    ERR_clear_error();
    SSL_CTX *ctx = self->ctx = SSL_CTX_new(TLS_method());
    if (ctx == NULL || !SSL_CTX_set_min_proto_version(ctx, least) ||
        !SSL_CTX_set_max_proto_version(ctx, most) ||
        RAND_bytes(self->identity, sizeof(self->identity)) != 1 ||
        !SSL_CTX_set_session_id_context(ctx, self->identity, sizeof(self->identity))) {
        pnl_tls_raise("making a secure context");
        Py_DECREF(self);
        return NULL;
    }
    SSL_CTX_set_options(ctx, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_mode(ctx, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_read_ahead(ctx, 1);
    pnl_tls_prepare_context(ctx);
    return (PyObject *)self;
}

static BIO *open_text(const char *text, Py_ssize_t size)
{
    ERR_clear_error();
    return BIO_new_mem_buf(text, (int)Py_MIN(size, INT_MAX));
}

/* Without this, OpenSSL would ask for a missing passphrase at the terminal. */
static int give_passphrase(char *place, int room, int Py_UNUSED(writing), void *passphrase)
{
    if (passphrase == NULL || strlen(passphrase) > (size_t)room)
        return -1;
    memcpy(place, passphrase, strlen(passphrase));
    return (int)strlen(passphrase);
}

typedef int (*certificate_user)(SSL_CTX *, X509 *, int index);

static PyObject *read_certificates(pnl_secure_context *self, PyObject *args, certificate_user use,
                                   const char *doing)
{
    const char *text;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &text, &size))
        return NULL;
    BIO *bio = open_text(text, size);
    int count = 0;
    bool done = bio != NULL;
    for (X509 *next; done && (next = PEM_read_bio_X509_AUX(bio, NULL, give_passphrase, NULL));) {
        done = use(self->ctx, next, count++);
        X509_free(next);
    }
    BIO_free(bio);
    bool at_end = pnl_tls_last_error_is(ERR_LIB_PEM, PEM_R_NO_START_LINE);
    return none_unless(done && count > 0 && at_end, doing);
}

static int use_in_chain(SSL_CTX *ctx, X509 *certificate, int index)
{
    return index == 0 ? SSL_CTX_use_certificate(ctx, certificate)
                      : (int)SSL_CTX_add1_chain_cert(ctx, certificate);
}

static int use_as_authority(SSL_CTX *ctx, X509 *certificate, int Py_UNUSED(index))
{
    return X509_STORE_add_cert(SSL_CTX_get_cert_store(ctx), certificate) &&
           SSL_CTX_add_client_CA(ctx, certificate);
}

static PyObject *context_use_chain(pnl_secure_context *self, PyObject *args)
{
    return read_certificates(self, args, use_in_chain, "reading cert");
}

static PyObject *context_trust(pnl_secure_context *self, PyObject *args)
{
    self->has_ca = true;
    return read_certificates(self, args, use_as_authority, "reading ca");
}

static PyObject *context_trust_paths(pnl_secure_context *self, PyObject *args)
{
    const char *file, *directory;
    if (!PyArg_ParseTuple(args, "zz", &file, &directory))
        return NULL;
    ERR_clear_error();
    const char *culprit = NULL;
    if (file != NULL && !SSL_CTX_load_verify_file(self->ctx, file))
        culprit = file;
    else if (directory != NULL && !SSL_CTX_load_verify_dir(self->ctx, directory))
        culprit = directory;
    if (culprit == NULL)
        return none_unless(true, NULL);
    PyObject *doing = PyBytes_FromFormat("reading the trusted certificates in %s", culprit);
    if (doing != NULL)
        pnl_tls_raise(PyBytes_AS_STRING(doing));
    ERR_clear_error();
    Py_XDECREF(doing);
    return NULL;
}

static PyObject *context_use_key(pnl_secure_context *self, PyObject *args)
{
    const char *text, *passphrase;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#z", &text, &size, &passphrase))
        return NULL;
    BIO *bio = open_text(text, size);
    EVP_PKEY *key =
        bio ? PEM_read_bio_PrivateKey(bio, NULL, give_passphrase, (void *)passphrase) : NULL;
    bool done =
        key && SSL_CTX_use_PrivateKey(self->ctx, key) && SSL_CTX_check_private_key(self->ctx);
    const char *doing = key ? "matching key with cert" : "reading key (check its passphrase)";
    EVP_PKEY_free(key);
    BIO_free(bio);
    return none_unless(done, doing);
}

static PyObject *context_set_ciphers(pnl_secure_context *self, PyObject *args)
{
    const char *older, *suites;
    if (!PyArg_ParseTuple(args, "ss", &older, &suites))
        return NULL;
    OPENSSL_free(self->cipher_list);
    if ((self->cipher_list = OPENSSL_strdup(*older ? older : "DEFAULT")) == NULL)
        return PyErr_NoMemory();
    ERR_clear_error();
    return none_unless((!*older || SSL_CTX_set_cipher_list(self->ctx, older)) &&
                           (!*suites || SSL_CTX_set_ciphersuites(self->ctx, suites)),
                       "setting ciphers");
}

static void context_dealloc(pnl_secure_context *self)
{
    SSL_CTX_free(self->ctx);
    OPENSSL_free(self->cipher_list);
    pnl_object_free(self);
}

static PyMethodDef methods[] = {
    {"_use_chain", PNL_METHOD(context_use_chain), METH_VARARGS, NULL},
    {"_use_key", PNL_METHOD(context_use_key), METH_VARARGS, NULL},
    {"_trust", PNL_METHOD(context_trust), METH_VARARGS, NULL},
    {"_trust_paths", PNL_METHOD(context_trust_paths), METH_VARARGS, NULL},
    {"_set_ciphers", PNL_METHOD(context_set_ciphers), METH_VARARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"_has_ca", T_BOOL, offsetof(pnl_secure_context, has_ca), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "SecureContext(min_version, max_version, /)\n--\n\n"
                "Keys and certificates, ready for many connections. See create_secure_context()."},
    {Py_tp_new, context_new},
    {Py_tp_dealloc, context_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop.tls.SecureContext",
    .basicsize = sizeof(pnl_secure_context),
    .flags = PNL_TYPE_FLAGS,
    .slots = slots,
};

int pnl_secure_context_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.SecureContext);
}
