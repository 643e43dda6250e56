/* A connected byte stream (TCP, a Unix socket or a pipe): reading, the write queue, half-close,
   and TLS, which its users do not see.

   What it carries is the business of a sink. A second sink may watch: it can write and close, and
   hears of all but the input. A failed read or write is not an exception: it closes the wire, with
   the cause in `error`. */
#ifndef PNL_WIRE_H
#define PNL_WIRE_H

#include "base/buffer.h"
#include "core/handle.h"
#include "io/tls.h"

#include <netinet/in.h>

typedef struct pnl_service pnl_service;

/* Called from a phase of the loop, so each may use pnl_invoke. All but `closed` may be NULL. */
typedef struct {
    void (*data)(PyObject *owner, const char *data, size_t size); /* valid during the call */
    void (*end)(PyObject *owner);
    void (*flushed)(PyObject *owner); /* the backlog has gone to the kernel */
    void (*timed_out)(PyObject *owner);
    void (*secured)(PyObject *owner);     /* the TLS handshake has succeeded */
    void (*new_session)(PyObject *owner); /* tls->session has changed */
    void (*closed)(PyObject *owner);
    /* Whether a closing server may drop the connection. Calls no user code. */
    bool (*is_idle)(PyObject *owner);
    /* The service has been given a `grace`. Calls no user code. */
    void (*wind_down)(PyObject *owner);
} pnl_sink;

typedef struct {
    const pnl_sink *sink;
    PyObject *owner; /* owned until the wire has closed */
} pnl_attachment;

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} pnl_ip_address;

typedef struct {
    pnl_handle handle;
    union {
        uv_stream_t stream;
        uv_tcp_t tcp;
        uv_pipe_t pipe;
    } uv;
    pnl_attachment reader, watcher;
    pnl_tls *tls;      /* NULL for plain text */
    pnl_buffer staged; /* goes out ahead of whatever is sent next */
    pnl_deferred flush_work;
    pnl_timer silence;
    uint64_t silence_limit; /* nanoseconds without traffic before `timed_out`; 0 for never */
    size_t unsent;          /* the backlog's bytes when the silence began */
    uint64_t bytes_read, bytes_written;
    struct {
        pnl_timer timer;
        uint64_t queued, reached;
        unsigned looks; /* in a row that found it at `reached` */
    } stall;
    pnl_service *service; /* owned; the server that accepted it, or NULL */
    pnl_link in_service;
    pnl_ip_address peer; /* kept, since it cannot be asked for after a reset */
    const char *failed_call;
    int error;             /* a positive errno, or 0 */
    uint32_t resting_turn; /* the loop's turn in which it reads no more */
    uint32_t backlog;      /* writes that libuv still has, and one more while `holding` */
    bool holding;          /* output waits for the rest of a TLS message */
    bool reading, at_eof, shut, released;
} pnl_wire;

int pnl_wire_setup(PyObject *module, pnl_state *state);

/* Takes the descriptor, and closes it on failure. A NULL `origin` means the calling user code. */
pnl_wire *pnl_wire_open(pnl_loop *loop, int descriptor, bool is_tcp, PyObject *origin);

/* Replaces wire->reader or wire->watcher. A NULL sink and owner detach. */
void pnl_wire_attach(pnl_attachment *place, const pnl_sink *sink, void *owner);

static inline bool pnl_wire_is_open(const pnl_wire *wire)
{
    return wire->handle.open;
}

/* False during a TLS handshake, when what is sent is dropped. */
static inline bool pnl_wire_is_ready(const pnl_wire *wire)
{
    return wire->tls == NULL || wire->tls->established;
}

/* Whether the input ended without TLS's closing alert, so that anybody could have cut it short. */
static inline bool pnl_wire_is_truncated(const pnl_wire *wire)
{
    return wire->at_eof && wire->tls != NULL && !wire->tls->peer_closed;
}

/* Whether the kernel holds input that has not been read. */
bool pnl_wire_has_input(pnl_wire *wire);

/* -1 once it is closed. */
int pnl_wire_descriptor(pnl_wire *wire);

/* From here on all is encrypted. `settings` is a pynodeloop.tls._context.Settings. */
int pnl_wire_start_tls(pnl_wire *wire, PyObject *settings);

void pnl_wire_set_reading(pnl_wire *wire, bool reading);

/* Reads no more in this turn. Unlike a stop and a start, that takes no system call. */
static inline void pnl_wire_rest_reading(pnl_wire *wire)
{
    wire->resting_turn = wire->handle.loop->turn;
}

/* Sends what is staged, then `count` bytes objects or strs of ASCII, then `tail`, a C string or
   NULL. It tries the socket at once; the rest becomes the backlog, with no copy of the objects. -1
   only for memory. */
int pnl_wire_send(pnl_wire *wire, PyObject *const *chunks, Py_ssize_t count, const char *tail);

static inline int pnl_wire_flush(pnl_wire *wire)
{
    return wire->staged.size > 0 ? pnl_wire_send(wire, NULL, 0, NULL) : 0;
}

/* Ends our direction once the backlog has gone. What is sent after this is dropped. */
void pnl_wire_shut(pnl_wire *wire);

/* Closes a wire that has no backlog in good order, which under TLS takes an alert. */
void pnl_wire_finish(pnl_wire *wire);

/* Closes it with a cause, a positive errno. */
void pnl_wire_fail(pnl_wire *wire, int error, const char *call);

/* Closes it so that the peer sees an error rather than an end. */
void pnl_wire_reset(pnl_wire *wire);
/* Chooses whether every close does that, even the one at the death of the process. */
void pnl_wire_set_resetting(pnl_wire *wire, bool resets);

/* Closes it if the kernel knows of an error, which is otherwise seen only by reading or writing. */
void pnl_wire_check(pnl_wire *wire);

int pnl_wire_set_silence_limit(pnl_wire *wire, uint64_t limit);

/* A new OSError, or the SSLError, for `error`, or None. */
PyObject *pnl_wire_error(const pnl_wire *wire);

/* An Address (address, family, port) for one end, or None where it is unknown or not IP. If
   `with_zone`, a link-local address ends in its interface, as in "fe80::1%eth0". */
PyObject *pnl_wire_address(pnl_wire *wire, bool of_peer, bool with_zone);

#endif
