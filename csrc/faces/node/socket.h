/* net.Socket: a Duplex over a wire. */
#ifndef PNL_SOCKET_H
#define PNL_SOCKET_H

#include "faces/node/stream.h"
#include "io/wire.h"

typedef struct {
    pnl_stream stream;
    pnl_wire *wire;    /* NULL until it is connected */
    PyObject *context; /* of its events */
} pnl_socket;

int pnl_socket_setup(PyObject *module, pnl_state *state);

/* A new reference to the Socket of a wire that something else reads, such as an HTTP connection.
   It can write and close, but gets no data, and its errors need no listener. */
pnl_socket *pnl_socket_watching(pnl_wire *wire);

/* Makes the socket the wire's reader. */
int pnl_socket_take_over(pnl_socket *socket, pnl_wire *wire);

#endif
