/* Datagram sockets of IPv4 and IPv6. */
#include "faces/asyncio/transport.h"

#define MOST_AT_ONCE 32

typedef struct {
    pnl_aio_transport base;
    pnl_aio_address peer; /* what base.peer stands for */
    socklen_t peer_size;
} datagram_transport;

static int note_peer(datagram_transport *self, const pnl_aio_address *address, socklen_t size)
{
    size = Py_MIN(size, sizeof(*address));
    if (self->base.peer != NULL && size == self->peer_size && !memcmp(address, &self->peer, size))
        return 0;
    PyObject *peer = pnl_aio_address_describe(address);
    if (peer == NULL)
        return -1;
    self->peer = *address;
    self->peer_size = size;
    Py_XSETREF(self->base.peer, peer);
    return 0;
}

static PyObject *tell_error(pnl_aio_transport *self)
{
    PyErr_SetFromErrno(PyExc_OSError);
    PyObject *error = PyErr_GetRaisedException();
    PyObject *protocol = Py_NewRef(self->protocol ? self->protocol : Py_None);
    int status = pnl_discard(pnl_aio_call(protocol, "error_received", error, NULL));
    Py_DECREF(error);
    Py_DECREF(protocol);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

/* 1 if there was a datagram, 0 if not, or -1. */
static int receive(datagram_transport *self)
{
    pnl_aio_transport *base = &self->base;
    int descriptor;
    if (pnl_aio_descriptor(base->state, base->sock, &descriptor) < 0)
        return -1;
    pnl_aio_loop *loop = pnl_aio_transport_loop(base);
    if (loop == NULL)
        return 0;
    pnl_aio_address address = {0};
    socklen_t address_size = sizeof(address);
    ssize_t size = recvfrom(descriptor, loop->read_buffer, PNL_READ_BUFFER_SIZE, MSG_DONTWAIT,
                            &address.any, &address_size);
    if (size < 0)
        return pnl_aio_would_block() ? 0 : pnl_discard(tell_error(base));
    PyObject *data = PyBytes_FromStringAndSize(loop->read_buffer, size);
    if (data == NULL || note_peer(self, &address, address_size) < 0) {
        Py_XDECREF(data);
        return -1;
    }
    PyObject *method = base->state->names.datagram_received;
    return pnl_discard(pnl_aio_tell(base, method, data, Py_NewRef(base->peer))) < 0 ? -1 : 1;
}

/* asyncio reads one datagram a turn. Reading on changes no order while nothing else is queued, and
   the transport is still the socket's reader. */
static PyObject *read_ready(datagram_transport *self, PyObject *Py_UNUSED(ignored))
{
    pnl_aio_loop *face = pnl_aio_transport_loop(&self->base);
    if (face == NULL)
        Py_RETURN_NONE;
    pnl_loop *loop = (pnl_loop *)Py_NewRef(face);
    uint32_t removals = face->removals;
    int status, left = MOST_AT_ONCE;
    do {
        status = receive(self);
    } while (status > 0 && --left > 0 && loop->ready.count == 0 && !pnl_checkpoint_due(loop) &&
             !loop->stopping && face->removals == removals && pnl_aio_transport_loop(&self->base));
    Py_DECREF(face);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

/* False where the stock method has to find, or refuse, the destination. */
static bool find_destination(datagram_transport *self, PyObject *address, pnl_aio_address *to,
                             socklen_t *size)
{
    *size = 0;
    if (self->base.connected || pnl_given(self->base.address))
        return self->base.connected && address == Py_None;
    if (address == self->base.peer && address != Py_None) {
        *to = self->peer;
        *size = self->peer_size;
        return true;
    }
    *size = sizeof(to->v4);
    return self->base.is_v4 && pnl_aio_address_parse(address, to);
}

static PyObject *datagram_sendto(datagram_transport *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"sendto", 1, {"data", "addr"}};
    PyObject *values[2] = {NULL, Py_None};
    pnl_aio_address to;
    socklen_t size;
    int descriptor;
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0)
        return NULL;
    /* Whether an empty datagram is sent depends on Python's version. */
    if (PyBytes_CheckExact(values[0]) && PyBytes_GET_SIZE(values[0]) > 0 &&
        pnl_aio_transport_is_clear(&self->base) && find_destination(self, values[1], &to, &size)) {
        if (pnl_aio_descriptor(self->base.state, self->base.sock, &descriptor) < 0)
            return NULL;
        if (sendto(descriptor, PyBytes_AS_STRING(values[0]), (size_t)PyBytes_GET_SIZE(values[0]),
                   MSG_DONTWAIT, size ? &to.any : NULL, size) >= 0)
            Py_RETURN_NONE;
        if (!pnl_aio_would_block())
            return tell_error(&self->base);
    }
    return pnl_aio_call(self, "_stock_sendto", values[0], values[1]);
}

static PyMethodDef methods[] = {
    {"sendto", PNL_METHOD(datagram_sendto), PNL_FASTCALL,
     "sendto($self, data, addr=None)\n--\n\nSend a datagram now, or queue it."},
    {"_read_ready", PNL_METHOD(read_ready), METH_NOARGS, NULL},
    {0},
};

int pnl_aio_datagram_setup(PyObject *module, pnl_state *state)
{
    return pnl_aio_transport_type_add(module, "pynodeloop._native.DatagramPaths",
                                      sizeof(datagram_transport), methods,
                                      &state->types.DatagramPaths);
}
