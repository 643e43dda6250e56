/* TLSSocket: a Socket that can tell what its handshake settled. */
#include "base/import.h"
#include "faces/node/socket.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

/* NULL before the handshake has begun. */
static SSL *ssl_of(const pnl_socket *self)
{
    return self->wire && self->wire->tls ? self->wire->tls->ssl : NULL;
}

static X509 *peer_of(const pnl_socket *self)
{
    return ssl_of(self) ? SSL_get0_peer_certificate(ssl_of(self)) : NULL;
}

static PyObject *start_tls(pnl_socket *self, PyObject *settings)
{
    if (pnl_loop_check(self->stream.loop) < 0)
        return NULL;
    if (self->wire == NULL) {
        pnl_raise_errno(ENOTCONN, "start_tls");
        return NULL;
    }
    return pnl_wire_start_tls(self->wire, settings) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *socket_of_wire(PyTypeObject *type, PyObject *wire)
{
    pnl_state *state = pnl_state_of_type(type);
    if (state == NULL || !Py_IS_TYPE(wire, state->types.Wire)) {
        pnl_raise_type("wire", "a Wire", wire);
        return NULL;
    }
    if (pnl_loop_check(((pnl_handle *)wire)->loop) < 0)
        return NULL;
    return (PyObject *)pnl_socket_watching((pnl_wire *)wire);
}

/* Takes what an i2d function allocated. */
static PyObject *bytes_of_der(unsigned char *der, int size)
{
    if (size <= 0) {
        pnl_tls_raise("encoding");
        return NULL;
    }
    PyObject *bytes = PyBytes_FromStringAndSize((char *)der, size);
    OPENSSL_free(der);
    return bytes;
}

PyObject *pnl_tls_socket_session(pnl_socket *self, PyObject *Py_UNUSED(unused))
{
    if (ssl_of(self) == NULL || self->wire->tls->session == NULL)
        Py_RETURN_NONE;
    unsigned char *der = NULL;
    int size = i2d_SSL_SESSION(self->wire->tls->session, &der);
    return bytes_of_der(der, size);
}

/* Takes the reference to `item`. */
static PyObject *appended(PyObject *list, PyObject *item)
{
    if (item == NULL || PyList_Append(list, item) < 0)
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

static PyObject *list_name(const X509_NAME *name)
{
    PyObject *list = PyList_New(0);
    for (int i = 0; list != NULL && i < X509_NAME_entry_count(name); i++) {
        const X509_NAME_ENTRY *entry = X509_NAME_get_entry(name, i);
        unsigned char *text = NULL;
        int size = ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(entry));
        const ASN1_OBJECT *kind = X509_NAME_ENTRY_get_object(entry);
        int known = OBJ_obj2nid(kind);
        char numbers[128] = "";
        if (known == NID_undef)
            OBJ_obj2txt(numbers, sizeof(numbers), kind, true);
        const char *key = known == NID_undef ? numbers : OBJ_nid2sn(known);
        list = appended(list, Py_BuildValue("sy#", key, size > 0 ? (char *)text : "",
                                            (Py_ssize_t)Py_MAX(size, 0)));
        OPENSSL_free(text);
    }
    return list;
}

static PyObject *list_alternative_names(X509 *certificate)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    PyObject *list = PyList_New(0);
    for (int i = 0; list != NULL && i < sk_GENERAL_NAME_num(names); i++) {
        int kind;
        const ASN1_STRING *value = GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names, i), &kind);
        if (kind == GEN_DNS || kind == GEN_IPADD || kind == GEN_URI || kind == GEN_EMAIL)
            list = appended(list, Py_BuildValue("iy#", kind, ASN1_STRING_get0_data(value),
                                                (Py_ssize_t)ASN1_STRING_length(value)));
    }
    GENERAL_NAMES_free(names);
    return list;
}

static long long seconds_of(const ASN1_TIME *time)
{
    struct tm parts;
    return ASN1_TIME_to_tm(time, &parts) ? (long long)timegm(&parts) : 0;
}

static PyObject *get_peer_certificate(pnl_socket *self, PyObject *Py_UNUSED(ignored))
{
    X509 *peer = peer_of(self);
    if (peer == NULL)
        Py_RETURN_NONE;
    const ASN1_INTEGER *serial = X509_get0_serialNumber(peer);
    unsigned char *der = NULL;
    int size = i2d_X509(peer, &der);
    PyObject *raw = bytes_of_der(der, size);
    PyObject *subject = raw ? list_name(X509_get_subject_name(peer)) : NULL;
    PyObject *issuer = subject ? list_name(X509_get_issuer_name(peer)) : NULL;
    PyObject *names = issuer ? list_alternative_names(peer) : NULL;
    ERR_clear_error();
    return pnl_call_python(
        "pynodeloop.tls._certificate", "describe", "NNNNy#LL", raw, subject, issuer, names,
        ASN1_STRING_get0_data(serial), (Py_ssize_t)ASN1_STRING_length(serial),
        seconds_of(X509_get0_notBefore(peer)), seconds_of(X509_get0_notAfter(peer)));
}

static bool is_established(const pnl_socket *self)
{
    return ssl_of(self) != NULL && self->wire->tls->established;
}

static PyObject *get_protocol(pnl_socket *self, PyObject *Py_UNUSED(ignored))
{
    return Py_BuildValue("z", is_established(self) ? SSL_get_version(ssl_of(self)) : NULL);
}

static PyObject *get_cipher(pnl_socket *self, PyObject *Py_UNUSED(ignored))
{
    const SSL_CIPHER *cipher = is_established(self) ? SSL_get_current_cipher(ssl_of(self)) : NULL;
    if (cipher == NULL)
        Py_RETURN_NONE;
    return pnl_call_python("pynodeloop.tls._certificate", "Cipher", "sss",
                           SSL_CIPHER_get_name(cipher), SSL_CIPHER_standard_name(cipher),
                           SSL_CIPHER_get_version(cipher));
}

static PyObject *is_session_reused(pnl_socket *self, PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(is_established(self) && SSL_session_reused(ssl_of(self)));
}

static long verdict_of(const pnl_socket *self)
{
    return peer_of(self) ? SSL_get_verify_result(ssl_of(self))
                         : X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT;
}

static PyObject *get_authorized(pnl_socket *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(is_established(self) && verdict_of(self) == X509_V_OK);
}

static PyObject *get_authorization_error(pnl_socket *self, void *Py_UNUSED(closure))
{
    if (!is_established(self) || verdict_of(self) == X509_V_OK)
        Py_RETURN_NONE;
    return pnl_call_python("pynodeloop.tls._errors", "verdict_code", "(l)", verdict_of(self));
}

static PyObject *get_alpn_protocol(pnl_socket *self, void *Py_UNUSED(closure))
{
    const unsigned char *name = NULL;
    unsigned size = 0;
    if (ssl_of(self) != NULL)
        SSL_get0_alpn_selected(ssl_of(self), &name, &size);
    return size > 0 ? PyUnicode_DecodeLatin1((const char *)name, size, NULL) : Py_NewRef(Py_None);
}

static PyObject *get_servername(pnl_socket *self, void *Py_UNUSED(closure))
{
    const char *name =
        ssl_of(self) ? SSL_get_servername(ssl_of(self), TLSEXT_NAMETYPE_host_name) : NULL;
    return name ? PyUnicode_DecodeLatin1(name, (Py_ssize_t)strlen(name), NULL) : Py_NewRef(Py_None);
}

static PyObject *get_encrypted(pnl_socket *Py_UNUSED(self), void *Py_UNUSED(closure))
{
    Py_RETURN_TRUE;
}

static PyMethodDef methods[] = {
    {"_start_tls", PNL_METHOD(start_tls), METH_O, "Begin the handshake, with these Settings."},
    {"_of_wire", PNL_METHOD(socket_of_wire), METH_O | METH_CLASS,
     "The socket that watches a Wire."},
    {"get_session", PNL_METHOD(pnl_tls_socket_session), METH_NOARGS,
     "get_session($self, /)\n--\n\nBytes for connect(session=...), or None if none has come yet."},
    {"is_session_reused", PNL_METHOD(is_session_reused), METH_NOARGS,
     "is_session_reused($self, /)\n--\n\nWhether the handshake resumed a session."},
    {"get_peer_certificate", PNL_METHOD(get_peer_certificate), METH_NOARGS,
     "get_peer_certificate($self, /)\n--\n\nThe peer's Certificate, or None."},
    {"get_protocol", PNL_METHOD(get_protocol), METH_NOARGS,
     "get_protocol($self, /)\n--\n\nSuch as 'TLSv1.3', or None before the handshake."},
    {"get_cipher", PNL_METHOD(get_cipher), METH_NOARGS,
     "get_cipher($self, /)\n--\n\nThe (name, standard_name, version) in use, or None."},
    {0},
};

static PyGetSetDef properties[] = {
    {"authorized", (getter)get_authorized, NULL, "Whether the peer's certificate passed.", NULL},
    {"authorization_error", (getter)get_authorization_error, NULL,
     "Why the peer's certificate failed, as a code, or None.", NULL},
    {"alpn_protocol", (getter)get_alpn_protocol, NULL, "What ALPN chose, or None.", NULL},
    {"servername", (getter)get_servername, NULL, "The name asked for by SNI, or None.", NULL},
    {"encrypted", (getter)get_encrypted, NULL, "True; a plain Socket lacks this.", NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A Socket under TLS. tls.connect() and tls.Server make them."},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop.tls.TLSSocket",
    .basicsize = sizeof(pnl_socket),
    .flags = PNL_TYPE_FLAGS,
    .slots = slots,
};

int pnl_tls_socket_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, state->types.Socket, &state->types.TLSSocket);
}
