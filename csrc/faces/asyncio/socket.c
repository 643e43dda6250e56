#include "faces/asyncio/socket.h"

#include "base/platform.h"

#include <poll.h>
#include <unistd.h>

PyObject *pnl_aio_address_describe(const pnl_aio_address *address)
{
    char host[INET6_ADDRSTRLEN];
    if (uv_ip_name(&address->any, host, sizeof(host)) < 0)
        Py_RETURN_NONE;
    if (address->any.sa_family == AF_INET)
        return Py_BuildValue("si", host, ntohs(address->v4.sin_port));
    return Py_BuildValue("siII", host, ntohs(address->v6.sin6_port),
                         ntohl(address->v6.sin6_flowinfo), address->v6.sin6_scope_id);
}

bool pnl_aio_address_parse(PyObject *address, pnl_aio_address *parsed)
{
    if (!PyTuple_CheckExact(address) || PyTuple_GET_SIZE(address) != 2)
        return false;
    PyObject *host = PyTuple_GET_ITEM(address, 0), *port = PyTuple_GET_ITEM(address, 1);
    if (!PyUnicode_CheckExact(host) || !PyUnicode_IS_ASCII(host) || !PyLong_CheckExact(port))
        return false;
    int overflow;
    long number = PyLong_AsLongAndOverflow(port, &overflow);
    const char *text = PyUnicode_DATA(host);
    parsed->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons((uint16_t)number)};
    return number >= 0 && number <= UINT16_MAX &&
           strlen(text) == (size_t)PyUnicode_GET_LENGTH(host) &&
           inet_pton(AF_INET, text, &parsed->v4.sin_addr) == 1;
}

PyObject *pnl_aio_is_literal(pnl_aio_loop *Py_UNUSED(loop), PyObject *address)
{
    pnl_aio_address parsed;
    return PyBool_FromLong(pnl_aio_address_parse(address, &parsed));
}

int pnl_aio_descriptor(pnl_state *state, PyObject *sock, int *descriptor)
{
    Py_INCREF(sock);
    PyObject *number = PyObject_CallMethodNoArgs(sock, state->names.fileno);
    Py_DECREF(sock);
    long value = number ? PyLong_AsLong(number) : -1;
    Py_XDECREF(number);
    *descriptor = value < 0 || value > INT_MAX ? -1 : (int)value;
    return value == -1 && PyErr_Occurred() ? -1 : 0;
}

PyObject *pnl_aio_receive(pnl_aio_loop *loop, PyObject *const *args, Py_ssize_t count)
{
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "a socket and a size are needed");
    int descriptor;
    Py_ssize_t most;
    if (pnl_size_parse(args[1], "the size", &most) < 0 ||
        pnl_aio_descriptor(loop->core.state, args[0], &descriptor) < 0)
        return NULL;
    char *buffer = loop->read_buffer;
    ssize_t size =
        most ? recv(descriptor, buffer, (size_t)Py_MIN(most, PNL_READ_BUFFER_SIZE), MSG_DONTWAIT)
             : 0;
    if (size >= 0)
        return PyBytes_FromStringAndSize(buffer, size);
    return pnl_aio_would_block() ? Py_NewRef(Py_None) : PyErr_SetFromErrno(PyExc_OSError);
}

PyObject *pnl_aio_accept(pnl_aio_loop *loop, PyObject *listener)
{
    struct pollfd waiting = {.events = POLLIN};
    if (pnl_aio_descriptor(loop->core.state, listener, &waiting.fd) < 0)
        return NULL;
    /* The kernel builds a socket even for an accept that finds nobody, so asking is cheaper. */
    if (poll(&waiting, 1, 0) == 0)
        Py_RETURN_NONE;
    pnl_aio_address peer = {0};
    socklen_t size = sizeof(peer);
    int descriptor = pnl_accept(waiting.fd, &peer.any, &size);
    if (descriptor < 0)
        return pnl_aio_would_block() ? Py_NewRef(Py_None) : PyErr_SetFromErrno(PyExc_OSError);
    PyObject *accepted = Py_BuildValue("iN", descriptor, pnl_aio_address_describe(&peer));
    if (accepted == NULL)
        close(descriptor);
    return accepted;
}
