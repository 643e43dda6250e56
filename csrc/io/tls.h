/* TLS on OpenSSL, as a filter between a wire and its socket. It does no I/O of its own: the wire
   hands it what arrives, and sends what it leaves in `output`. */
#ifndef PNL_TLS_H
#define PNL_TLS_H

#include "base/buffer.h"
#include "core/loop.h"

#include <openssl/ssl.h>

/* The most that pnl_tls_read can give beyond the size of its input: a record that was waiting. */
#define PNL_TLS_CARRY_OVER (32 * 1024)

/* No record is shorter: a header, a byte, its type, and the shortest tag. */
#define PNL_TLS_LEAST_RECORD (5 + 1 + 1 + 8)

typedef struct {
    PyObject_HEAD
    SSL_CTX *ctx;
    unsigned char identity[16]; /* marks the sessions that it made */
    char *cipher_list;          /* for TLS 1.2; NULL if the program named no ciphers at all */
    char has_ca;                /* it trusts authorities that the program named */
} pnl_secure_context;

typedef struct {
    SSL *ssl;
    pnl_loop *loop;     /* borrowed from the wire */
    PyObject *settings; /* a pynodeloop.tls._context.Settings; `host` and `alpn` point into it */
    const char *host;   /* the name that the peer's certificate must have, or NULL */
    const unsigned char *alpn;
    Py_ssize_t alpn_size;
    pnl_secure_context *context; /* borrowed from the settings */
    PyObject *choose_context;    /* likewise, or NULL */
    PyObject *first_name;        /* bytes, or NULL: what the first ClientHello asked it for */

    const char *input;
    size_t input_size;
    pnl_buffer output;
    pnl_buffer held; /* plain text that the wire keeps while pnl_tls_is_amid_message */

    SSL_SESSION *session;  /* the latest that a client may resume */
    unsigned long failure; /* OpenSSL's error */
    long bad_certificate;  /* an X509_V_ERR_, if that is why it failed */
    unsigned refusals;     /* of the peer's requests to renegotiate */
    bool established, failed, peer_closed, has_new_session;
} pnl_tls;

int pnl_secure_context_setup(PyObject *module, pnl_state *state);
/* Installs the callbacks that every context has. */
void pnl_tls_prepare_context(SSL_CTX *ctx);

pnl_tls *pnl_tls_new(pnl_loop *loop, PyObject *settings);
/* For when the connection has closed. What the handshake settled can still be asked for. */
void pnl_tls_retire(pnl_tls *tls);
void pnl_tls_free(pnl_tls *tls);

/* Consumes all of the input, goes on with the handshake, and returns how much it decrypted. The
   flags say what else happened. A server's choice of context may run user code. */
size_t pnl_tls_read(pnl_tls *tls, const char *input, size_t size, char *plain, size_t room);
/* Whether only some of the records of a late handshake message, such as a ticket, have come. Until
   the rest has, OpenSSL can neither write nor close. */
bool pnl_tls_is_amid_message(const pnl_tls *tls);
void pnl_tls_write(pnl_tls *tls, const char *plain, size_t size);
void pnl_tls_close(pnl_tls *tls);

/* A new exception for why it failed. */
PyObject *pnl_tls_error(const pnl_tls *tls);
/* Whether that is OpenSSL's latest error. A reason's number is unique only within its library. */
bool pnl_tls_last_error_is(int library, int reason);
/* Raises the exception for OpenSSL's latest error, met while `doing` something. Returns -1. */
int pnl_tls_raise(const char *doing);

#endif
