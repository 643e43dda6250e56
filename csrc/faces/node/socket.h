/* net.Socket: a Duplex over a wire. */
#ifndef PNL_SOCKET_H
#define PNL_SOCKET_H

#include "faces/node/stream.h"
#include "io/wire.h"

/* They may be set before there is a connection. */
typedef struct {
    uint64_t timeout; /* nanoseconds; 0 for none */
    int keep_alive_seconds;
    int8_t no_delay, keep_alive; /* a change to apply: 1 for on, -1 for off */
    bool timeout_changed, unreferenced;
} pnl_socket_options;

typedef struct {
    pnl_stream stream;
    pnl_socket_options options;
    PyObject *dialer;  /* while it connects: a pynodeloop.net._connect.Dialer */
    PyObject *held;    /* a tuple: the write that waits for that */
    pnl_wire *wire;    /* NULL until it is connected */
    PyObject *context; /* of its events */
    bool keeps_input;  /* the wire closes at the end of the input, which stays to be read */
} pnl_socket;

int pnl_socket_setup(PyObject *module, pnl_state *state);
int pnl_tls_socket_setup(PyObject *module, pnl_state *state);

pnl_socket *pnl_socket_new(pnl_loop *loop, PyTypeObject *type);
int pnl_socket_apply_options(pnl_socket *socket);
/* Drops the dialer, and goes on with what was waiting for it. */
int pnl_socket_connected(pnl_socket *socket);
/* Unless something is consuming the socket, reads up to `room` bytes ahead. If that reaches the
   end, the descriptor is closed with the input still to be read, and "_input_kept" is emitted. */
void pnl_socket_keep_input(pnl_socket *socket, Py_ssize_t room);
/* TLSSocket.get_session(). */
PyObject *pnl_tls_socket_session(pnl_socket *socket, PyObject *unused);

/* Gives a connected socket's input to another sink, and leaves the socket watching. */
void pnl_socket_hand_over(pnl_socket *socket, const pnl_sink *reader, void *owner);

/* A new reference to the Socket of a wire that something else reads, such as an HTTP connection.
   It can write and close, but gets no data, and its errors need no listener. */
pnl_socket *pnl_socket_watching(pnl_wire *wire);

/* Makes the socket the wire's reader. */
int pnl_socket_take_over(pnl_socket *socket, pnl_wire *wire);

#endif
