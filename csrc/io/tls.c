#include "io/tls.h"

#include "base/errors.h"
#include "base/import.h"
#include "core/invoke.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <uv.h>

#define ERRORS "pynodeloop.tls._errors"
#define MOST_REFUSALS 3

typedef enum { IGNORE_PEER, ASK_PEER, REQUIRE_PEER } peer_rule;

static BIO_METHOD *transport;

/* SSL_get_error needs an empty queue, and even a call that succeeds may leave something in it.
   Looking costs a fraction of what clearing does. */
static void clear_errors(void)
{
    if (ERR_peek_error() != 0)
        ERR_clear_error();
}

static int transport_read(BIO *bio, char *data, size_t room, size_t *taken)
{
    pnl_tls *tls = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *taken = Py_MIN(room, tls->input_size);
    if (*taken == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(data, tls->input, *taken);
    tls->input += *taken;
    tls->input_size -= *taken;
    return 1;
}

static int transport_write(BIO *bio, const char *data, size_t size, size_t *taken)
{
    pnl_tls *tls = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *taken = size;
    if (pnl_buffer_append(&tls->output, data, size) == 0)
        return 1;
    PyErr_Clear();
    ERR_raise(ERR_LIB_BIO, ERR_R_MALLOC_FAILURE);
    return 0;
}

static long transport_control(BIO *Py_UNUSED(bio), int command, long Py_UNUSED(number),
                              void *Py_UNUSED(pointer))
{
    return command == BIO_CTRL_FLUSH;
}

static void make_transport(void)
{
    BIO_METHOD *method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "pynodeloop");
    if (method != NULL && BIO_meth_set_read_ex(method, transport_read) &&
        BIO_meth_set_write_ex(method, transport_write) &&
        BIO_meth_set_ctrl(method, transport_control))
        transport = method;
    else
        BIO_meth_free(method);
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_size,
                           const unsigned char *offered, unsigned size, void *Py_UNUSED(argument))
{
    pnl_tls *tls = SSL_get_app_data(ssl);
    if (tls->alpn_size == 0)
        return SSL_TLSEXT_ERR_NOACK;
    int status = SSL_select_next_proto((unsigned char **)chosen, chosen_size, tls->alpn,
                                       (unsigned)tls->alpn_size, offered, size);
    /* RFC 7301 3.2 */
    return status == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* A context without `ca` trusts the system's authorities, any of whose customers would pass as a
   client. The server's own authorities, or none, take their place. */
static bool choose_client_authorities(pnl_tls *tls, const pnl_secure_context *in_use)
{
    SSL_CTX *own = tls->context->ctx;
    if (in_use->has_ca || SSL_get_verify_mode(tls->ssl) == SSL_VERIFY_NONE)
        return true;
    if (tls->context->has_ca) {
        SSL_set_client_CA_list(tls->ssl, SSL_dup_CA_list(SSL_CTX_get_client_CA_list(own)));
        return SSL_set1_verify_cert_store(tls->ssl, SSL_CTX_get_cert_store(own));
    }
    X509_STORE *nobody = X509_STORE_new();
    bool done = nobody != NULL && SSL_set1_verify_cert_store(tls->ssl, nobody);
    X509_STORE_free(nobody);
    return done;
}

/* SSL_set_SSL_CTX brings the new context's ciphers, even if they are only the default. The suites
   of TLS 1.3 that go into a connection's own list are still those of its first context. */
static bool choose_ciphers(pnl_tls *tls, const pnl_secure_context *chosen)
{
    const char *own = tls->context->cipher_list;
    return chosen->cipher_list != NULL || own == NULL || SSL_set_cipher_list(tls->ssl, own);
}

/* SSL_set_SSL_CTX leaves the versions as they were, so the stricter of each is set here. */
static bool switch_context(pnl_tls *tls, const pnl_secure_context *chosen)
{
    SSL *ssl = tls->ssl;
    long least = Py_MAX(SSL_get_min_proto_version(ssl), SSL_CTX_get_min_proto_version(chosen->ctx));
    long most = Py_MIN(SSL_get_max_proto_version(ssl), SSL_CTX_get_max_proto_version(chosen->ctx));
    return SSL_set_SSL_CTX(ssl, chosen->ctx) != NULL && SSL_set_min_proto_version(ssl, least) &&
           SSL_set_max_proto_version(ssl, most) && choose_ciphers(tls, chosen) &&
           choose_client_authorities(tls, chosen);
}

/* The size of the name in a ClientHello, or 0. */
static size_t find_name(SSL *ssl, const char **name)
{
    /* RFC 6066 3: the list's length, a type, the name's length, the name. OpenSSL checks them
       later. */
    const size_t name_start = 5;
    const unsigned char *extension;
    size_t size;
    bool found = SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &extension, &size) &&
                 size > name_start;
    *name = found ? (const char *)extension + name_start : "";
    return found ? size - name_start : 0;
}

/* RFC 8446 4.1.2. OpenSSL would take a new name, under the checks that were chosen for the old. */
static bool repeats_name(const pnl_tls *tls, const char *name, size_t size)
{
    return (size_t)PyBytes_GET_SIZE(tls->first_name) == size &&
           memcmp(PyBytes_AS_STRING(tls->first_name), name, size) == 0;
}

/* This early, the chosen context also decides which sessions may be resumed. */
static int choose_context(SSL *ssl, int *alert, void *Py_UNUSED(argument))
{
    pnl_tls *tls = SSL_get_app_data(ssl);
    if (tls->choose_context == NULL)
        return SSL_CLIENT_HELLO_SUCCESS;
    const char *name;
    size_t size = find_name(ssl, &name);
    if (tls->first_name != NULL) { /* this answers a HelloRetryRequest */
        *alert = SSL_AD_ILLEGAL_PARAMETER;
        return repeats_name(tls, name, size) ? SSL_CLIENT_HELLO_SUCCESS : SSL_CLIENT_HELLO_ERROR;
    }
    tls->first_name = PyBytes_FromStringAndSize(name, (Py_ssize_t)size);
    if (tls->first_name != NULL && size == 0)
        return SSL_CLIENT_HELLO_SUCCESS;
    PyObject *context =
        tls->first_name ? PyObject_CallOneArg(tls->choose_context, tls->first_name) : NULL;
    clear_errors(); /* Python's own modules share the queue */
    bool usable = context == Py_None ||
                  (context != NULL && Py_IS_TYPE(context, tls->loop->state->types.SecureContext) &&
                   switch_context(tls, (pnl_secure_context *)context));
    if (pnl_discard(context) < 0)
        pnl_report(tls->loop);
    *alert = SSL_AD_UNRECOGNIZED_NAME;
    return usable ? SSL_CLIENT_HELLO_SUCCESS : SSL_CLIENT_HELLO_ERROR;
}

/* Only a name that is acknowledged stays in the session, where TLS 1.2 looks when it resumes. */
static int acknowledge_name(SSL *Py_UNUSED(ssl), int *Py_UNUSED(alert), void *Py_UNUSED(argument))
{
    return SSL_TLSEXT_ERR_OK;
}

static void count_refusal(const SSL *ssl, int where, int alert)
{
    if (where == SSL_CB_WRITE_ALERT && (alert & 0xff) == SSL_AD_NO_RENEGOTIATION)
        ((pnl_tls *)SSL_get_app_data(ssl))->refusals++;
}

static int keep_session(SSL *ssl, SSL_SESSION *session)
{
    pnl_tls *tls = SSL_get_app_data(ssl);
    if (SSL_is_server(ssl))
        return 0;
    SSL_SESSION_free(tls->session);
    tls->session = session;
    tls->has_new_session = true;
    return 1;
}

void pnl_tls_prepare_context(SSL_CTX *ctx)
{
    SSL_CTX_set_alpn_select_cb(ctx, choose_protocol, NULL);
    SSL_CTX_set_client_hello_cb(ctx, choose_context, NULL);
    SSL_CTX_set_tlsext_servername_callback(ctx, acknowledge_name);
    SSL_CTX_set_info_callback(ctx, count_refusal);
    SSL_CTX_sess_set_new_cb(ctx, keep_session);
    /* A server's sessions live in its clients' tickets, so that it holds no memory for them. */
    SSL_CTX_set_session_cache_mode(ctx, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
}

/* The verdict is still recorded, for `authorized`. */
static int accept_anyone(int Py_UNUSED(valid), X509_STORE_CTX *Py_UNUSED(store))
{
    clear_errors();
    return 1;
}

static bool expect_host(pnl_tls *tls)
{
    SSL_set_hostflags(tls->ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    /* An empty name would switch the check off, and a leading dot would match every subdomain. */
    return tls->host[0] != '\0' && tls->host[0] != '.' &&
           (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls->ssl), tls->host) ||
            X509_VERIFY_PARAM_set1_host(SSL_get0_param(tls->ssl), tls->host, 0));
}

static bool is_own(const pnl_secure_context *context, const SSL_SESSION *session)
{
    unsigned size;
    const unsigned char *maker = SSL_SESSION_get0_id_context(session, &size);
    return size == sizeof(context->identity) && memcmp(maker, context->identity, size) == 0;
}

/* Another context's session is not offered: it was checked against other authorities, and OpenSSL
   would end the handshake if the server took it. */
static bool resume(pnl_tls *tls, const unsigned char *saved, Py_ssize_t size)
{
    SSL_SESSION *session = d2i_SSL_SESSION(NULL, &saved, size);
    bool done =
        session != NULL && (!is_own(tls->context, session) || SSL_set_session(tls->ssl, session));
    SSL_SESSION_free(session);
    return done;
}

static int configure(pnl_tls *tls)
{
    int is_server, rule;
    const char *server_name;
    const unsigned char *session;
    Py_ssize_t session_size;
    if (!PyArg_ParseTuple(tls->settings, "O!piy#zzy#O", tls->loop->state->types.SecureContext,
                          &tls->context, &is_server, &rule, &tls->alpn, &tls->alpn_size,
                          &server_name, &tls->host, &session, &session_size, &tls->choose_context))
        return -1;
    if (tls->choose_context == Py_None)
        tls->choose_context = NULL;
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, make_transport);
    ERR_clear_error();
    BIO *bio = transport && (tls->ssl = SSL_new(tls->context->ctx)) ? BIO_new(transport) : NULL;
    if (bio == NULL)
        return pnl_tls_raise("starting TLS");
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls->ssl, bio, bio);
    (is_server ? SSL_set_accept_state : SSL_set_connect_state)(tls->ssl);
    if (rule != IGNORE_PEER)
        SSL_set_verify(tls->ssl,
                       SSL_VERIFY_PEER |
                           (rule == REQUIRE_PEER ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0),
                       rule == REQUIRE_PEER ? NULL : accept_anyone);
    if (is_server && !choose_client_authorities(tls, tls->context))
        return pnl_tls_raise("starting TLS");
    if (!SSL_set_app_data(tls->ssl, tls) || (tls->host != NULL && !expect_host(tls)) ||
        (server_name != NULL && !SSL_set_tlsext_host_name(tls->ssl, server_name)))
        return pnl_tls_raise("setting the server's name");
    /* For a server this only checks the list's form, which choose_protocol relies on. */
    if (tls->alpn_size > 0 &&
        SSL_set_alpn_protos(tls->ssl, tls->alpn, (unsigned)tls->alpn_size) != 0)
        return pnl_tls_raise("setting alpn_protocols");
    return session_size > 0 && !resume(tls, session, session_size)
               ? pnl_tls_raise("reading session")
               : 0;
}

pnl_tls *pnl_tls_new(pnl_loop *loop, PyObject *settings)
{
    if (!PyTuple_Check(settings)) {
        pnl_raise_type("settings", "a tuple", settings);
        return NULL;
    }
    pnl_tls *tls = PyMem_Calloc(1, sizeof(*tls));
    if (tls == NULL)
        return (pnl_tls *)PyErr_NoMemory();
    tls->loop = loop;
    tls->settings = Py_NewRef(settings);
    if (configure(tls) == 0)
        return tls;
    pnl_tls_free(tls);
    return NULL;
}

/* A server's settings refer to the server, which may keep its sockets: a cycle that the collector
   cannot see. */
void pnl_tls_retire(pnl_tls *tls)
{
    pnl_buffer_free(&tls->held);
    if (!SSL_is_server(tls->ssl))
        return;
    tls->host = NULL;
    tls->alpn_size = 0;
    tls->context = NULL;
    tls->choose_context = NULL;
    Py_CLEAR(tls->settings);
}

void pnl_tls_free(pnl_tls *tls)
{
    SSL_free(tls->ssl);
    SSL_SESSION_free(tls->session);
    pnl_buffer_free(&tls->output);
    pnl_buffer_free(&tls->held);
    Py_XDECREF(tls->settings);
    Py_XDECREF(tls->first_name);
    PyMem_Free(tls);
}

static void note_outcome(pnl_tls *tls, int result)
{
    int outcome = SSL_get_error(tls->ssl, result);
    if (outcome == SSL_ERROR_ZERO_RETURN && tls->established) {
        tls->peer_closed = true;
    } else if (outcome != SSL_ERROR_WANT_READ) {
        tls->failed = true;
        tls->failure = ERR_peek_error();
        if (pnl_tls_last_error_is(ERR_LIB_SSL, SSL_R_CERTIFICATE_VERIFY_FAILED))
            tls->bad_certificate = SSL_get_verify_result(tls->ssl);
        ERR_clear_error();
    }
}

/* OpenSSL checks nothing under an anonymous cipher, nor when resuming, though the session may have
   been made with another host or with none. */
static void make_skipped_checks(pnl_tls *tls)
{
    X509 *peer = SSL_get0_peer_certificate(tls->ssl);
    long verdict = peer ? SSL_get_verify_result(tls->ssl) : X509_V_ERR_UNSPECIFIED;
    if (verdict == X509_V_OK && tls->host != NULL) {
        int matches = X509_check_ip_asc(peer, tls->host, 0);
        if (matches == -2) /* not an address */
            matches =
                X509_check_host(peer, tls->host, 0, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, NULL);
        verdict = matches == 1 ? X509_V_OK : X509_V_ERR_HOSTNAME_MISMATCH;
    }
    SSL_set_verify_result(tls->ssl, verdict);
    if (verdict != X509_V_OK && SSL_get_verify_mode(tls->ssl) & SSL_VERIFY_FAIL_IF_NO_PEER_CERT) {
        tls->failed = true;
        tls->bad_certificate = verdict;
    }
}

static void shake_hands(pnl_tls *tls)
{
    clear_errors();
    int result = SSL_do_handshake(tls->ssl);
    if (result != 1) {
        note_outcome(tls, result);
        return;
    }
    if (SSL_session_reused(tls->ssl) || SSL_get0_peer_certificate(tls->ssl) == NULL)
        make_skipped_checks(tls);
    tls->established = !tls->failed;
    Py_CLEAR(tls->first_name);
    /* TLS 1.2 resumes without a new session, and the old one can be used again. */
    if (tls->session == NULL && !SSL_is_server(tls->ssl) && SSL_session_reused(tls->ssl) &&
        SSL_version(tls->ssl) < TLS1_3_VERSION)
        tls->session = SSL_get1_session(tls->ssl);
}

size_t pnl_tls_read(pnl_tls *tls, const char *input, size_t size, char *plain, size_t room)
{
    size_t total = 0;
    tls->input = input;
    tls->input_size = size;
    if (!tls->established)
        shake_hands(tls);
    /* Asking when nothing is left would only cost an allocation. */
    while (tls->established && (tls->input_size > 0 || SSL_has_pending(tls->ssl))) {
        size_t decrypted;
        clear_errors();
        if (!SSL_read_ex(tls->ssl, plain + total, room - total, &decrypted)) {
            note_outcome(tls, 0);
            break;
        }
        total += decrypted;
    }
    /* Each refusal is an alert, and those would pile up for a peer that asks and never reads. */
    if (tls->refusals > MOST_REFUSALS && !tls->failed) {
        tls->failed = true;
        tls->failure = ERR_PACK(ERR_LIB_SSL, 0, SSL_R_NO_RENEGOTIATION);
    }
    tls->input_size = 0;
    return total;
}

bool pnl_tls_is_amid_message(const pnl_tls *tls)
{
    return tls->established && !tls->failed && SSL_in_init(tls->ssl);
}

void pnl_tls_write(pnl_tls *tls, const char *plain, size_t size)
{
    size_t written;
    if (tls->failed)
        return;
    clear_errors();
    /* It wants to read only amid a message, when the wire holds its output back. */
    if (!SSL_write_ex(tls->ssl, plain, size, &written)) {
        note_outcome(tls, 0);
        tls->failed = true;
    }
}

void pnl_tls_close(pnl_tls *tls)
{
    /* If the alert cannot be made, the end of the connection tells the peer. */
    if (tls->established && !tls->failed && SSL_shutdown(tls->ssl) < 0)
        ERR_clear_error();
}

PyObject *pnl_tls_error(const pnl_tls *tls)
{
    if (tls->bad_certificate != X509_V_OK)
        return pnl_call_python(ERRORS, "certificate_error", "lss", tls->bad_certificate,
                               X509_verify_cert_error_string(tls->bad_certificate), tls->host);
    return pnl_call_python(ERRORS, "protocol_error", "ss",
                           tls->established ? "TLS" : "the TLS handshake",
                           ERR_reason_error_string(tls->failure));
}

bool pnl_tls_last_error_is(int library, int reason)
{
    unsigned long error = ERR_peek_last_error();
    return ERR_GET_LIB(error) == library && ERR_GET_REASON(error) == reason;
}

int pnl_tls_raise(const char *doing)
{
    unsigned long error = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    ERR_clear_error();
    return pnl_raise(pnl_call_python(ERRORS, "protocol_error", "ss", doing, reason));
}
