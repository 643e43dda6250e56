/* The common paths of asyncio's socket transports: a read, and a write that the kernel takes whole.
   Python joins each type with the stock class, and has the backlog, flow control and closing. */
#ifndef PNL_ASYNCIO_TRANSPORT_H
#define PNL_ASYNCIO_TRANSPORT_H

#include "faces/asyncio/socket.h"

/* The objects are the stock class's attributes, so Python can put anything in them. */
typedef struct {
    PyObject_HEAD
    PyObject *inherited[6]; /* room for the slots of the stock base class */
    PyObject *loop, *sock, *protocol, *buffer, *conn_lost, *eof, *empty_waiter, *address;
    PyObject *peer;       /* the sender of the last datagram, which is likely to be answered */
    pnl_state *state;     /* comes after the objects */
    Py_ssize_t last_read; /* its size */
    char reads_into, connected, is_v4;
} pnl_aio_transport;

/* Adds a type with these methods and `size` bytes, which begin with a pnl_aio_transport. */
int pnl_aio_transport_type_add(PyObject *module, const char *name, int size, PyMethodDef *methods,
                               PyTypeObject **type);

/* Borrowed: the loop, if the transport is in use and the connection is not lost. Otherwise NULL. */
pnl_aio_loop *pnl_aio_transport_loop(pnl_aio_transport *self);

/* Whether a write is neither refused nor dropped. */
bool pnl_aio_transport_takes_writes(pnl_aio_transport *self);

/* Whether a write may go straight to the socket. */
bool pnl_aio_transport_is_clear(pnl_aio_transport *self);

/* Calls a method of the protocol, and takes the references to its arguments. The first may be NULL
   with an exception set, and the second for none. */
PyObject *pnl_aio_tell(pnl_aio_transport *self, PyObject *method, PyObject *first,
                       PyObject *second);

/* Closes the transport with the exception that is set, as asyncio does. Returns a method's result.
 */
PyObject *pnl_aio_transport_fail(pnl_aio_transport *self, const char *message);

int pnl_aio_stream_setup(PyObject *module, pnl_state *state);
int pnl_aio_datagram_setup(PyObject *module, pnl_state *state);

#endif
