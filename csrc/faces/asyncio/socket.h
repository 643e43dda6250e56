/* Calls on Python's sockets, by their descriptors, and their IP addresses. */
#ifndef PNL_ASYNCIO_SOCKET_H
#define PNL_ASYNCIO_SOCKET_H

#include "faces/asyncio/loop.h"

#include <arpa/inet.h>
#include <sys/socket.h>

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} pnl_aio_address;

/* The tuple that the socket module would give. */
PyObject *pnl_aio_address_describe(const pnl_aio_address *address);

/* A literal IPv4 address and a port. Whatever else the socket module accepts is left to it. */
bool pnl_aio_address_parse(PyObject *address, pnl_aio_address *parsed);

/* Asked for at each use, since the program may have closed the socket. Then it is -1. */
int pnl_aio_descriptor(pnl_state *state, PyObject *sock, int *descriptor);

static inline bool pnl_aio_would_block(void)
{
    return errno == EAGAIN || errno == EINTR;
}

/* The loop's methods. */
PyObject *pnl_aio_receive(pnl_aio_loop *loop, PyObject *const *args, Py_ssize_t count);
PyObject *pnl_aio_accept(pnl_aio_loop *loop, PyObject *listener);
PyObject *pnl_aio_is_literal(pnl_aio_loop *loop, PyObject *address);

#endif
