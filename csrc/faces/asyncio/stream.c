/* TCP and Unix stream sockets. No call here can block, so none releases the GIL. */
#include "faces/asyncio/transport.h"

#define MOST_CHUNKS 64

static const char read_failed[] = "Fatal read error on socket transport";

/* For a read that gave no bytes. */
static PyObject *read_nothing(pnl_aio_transport *self, ssize_t size)
{
    if (size == 0)
        return pnl_aio_call(self, "_read_ready__on_eof", NULL, NULL);
    if (pnl_aio_would_block())
        Py_RETURN_NONE;
    PyErr_SetFromErrno(PyExc_OSError);
    return pnl_aio_transport_fail(self, read_failed);
}

static int borrow_buffer(pnl_aio_transport *self, Py_buffer *view)
{
    PyObject *buffer = pnl_aio_tell(self, self->state->names.get_buffer, PyLong_FromLong(-1), NULL);
    Py_ssize_t length = buffer ? PyObject_Size(buffer) : -1;
    if (length == 0)
        PyErr_SetString(PyExc_RuntimeError, "get_buffer() returned an empty buffer");
    int status = length > 0 && PyArg_Parse(buffer, "w*", view) ? 0 : -1;
    Py_XDECREF(buffer);
    return status;
}

static PyObject *read_into(pnl_aio_transport *self)
{
    Py_buffer view;
    int descriptor = -1;
    if (borrow_buffer(self, &view) < 0)
        return pnl_aio_transport_fail(self, "Fatal error: protocol.get_buffer() call failed.");
    if (self->sock != NULL && pnl_aio_descriptor(self->state, self->sock, &descriptor) < 0) {
        PyBuffer_Release(&view);
        return pnl_aio_transport_fail(self, read_failed);
    }
    ssize_t size = recv(descriptor, view.buf, (size_t)view.len, MSG_DONTWAIT);
    int error = errno;
    PyBuffer_Release(&view);
    errno = error;
    if (size <= 0)
        return read_nothing(self, size);
    PyObject *result =
        pnl_aio_tell(self, self->state->names.buffer_updated, PyLong_FromSsize_t(size), NULL);
    return result ? result
                  : pnl_aio_transport_fail(self,
                                           "Fatal error: protocol.buffer_updated() call failed.");
}

static PyObject *read_ready(pnl_aio_transport *self, PyObject *Py_UNUSED(ignored))
{
    int descriptor;
    if (pnl_aio_transport_loop(self) == NULL)
        Py_RETURN_NONE;
    if (self->reads_into)
        return read_into(self);
    if (pnl_aio_descriptor(self->state, self->sock, &descriptor) < 0)
        return pnl_aio_transport_fail(self, read_failed);
    pnl_aio_loop *loop = pnl_aio_transport_loop(self);
    if (loop == NULL)
        Py_RETURN_NONE;
    ssize_t size = recv(descriptor, loop->read_buffer, PNL_READ_BUFFER_SIZE, MSG_DONTWAIT);
    if (size <= 0)
        return read_nothing(self, size);
    PyObject *result = pnl_aio_tell(self, self->state->names.data_received,
                                    PyBytes_FromStringAndSize(loop->read_buffer, size), NULL);
    return result
               ? result
               : pnl_aio_transport_fail(self, "Fatal error: protocol.data_received() call failed.");
}

/* What is left of a chunk. One that the caller could change later is copied. */
static PyObject *rest_of(const Py_buffer *chunk, Py_ssize_t sent)
{
    if (!PyBytes_CheckExact(chunk->obj))
        return PyBytes_FromStringAndSize((char *)chunk->buf + sent, chunk->len - sent);
    PyObject *view = PyMemoryView_FromObject(chunk->obj);
    PyObject *rest = view ? PySequence_GetSlice(view, sent, chunk->len) : NULL;
    Py_XDECREF(view);
    return rest;
}

/* The stock methods queue what the socket did not take. It goes in one call, since that may tell
   the protocol to pause, and what the protocol then writes belongs behind all of it. */
static PyObject *queue_rest(pnl_aio_transport *self, const Py_buffer *chunks, Py_ssize_t count,
                            Py_ssize_t sent)
{
    PyObject *rests = PyList_New(0);
    for (Py_ssize_t i = 0; rests && i < count; sent = Py_MAX(sent - chunks[i].len, 0), i++) {
        if (sent >= chunks[i].len)
            continue;
        PyObject *rest = rest_of(&chunks[i], sent);
        if (rest == NULL || PyList_Append(rests, rest) < 0)
            Py_CLEAR(rests);
        Py_XDECREF(rest);
    }
    PyObject *result = rests ? pnl_aio_call(self, "_queue", rests, NULL) : NULL;
    Py_XDECREF(rests);
    return result;
}

static PyObject *transmit(pnl_aio_transport *self, const Py_buffer *chunks, Py_ssize_t count)
{
    struct iovec parts[MOST_CHUNKS];
    Py_ssize_t total = 0;
    int descriptor;
    for (Py_ssize_t i = 0; i < count; i++) {
        parts[i] = (struct iovec){chunks[i].buf, (size_t)chunks[i].len};
        total += chunks[i].len;
    }
    if (total == 0)
        Py_RETURN_NONE;
    if (pnl_aio_descriptor(self->state, self->sock, &descriptor) == 0) {
        const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
        struct msghdr message = {.msg_iov = parts, .msg_iovlen = (size_t)count};
        ssize_t sent = count == 1 ? send(descriptor, chunks[0].buf, (size_t)total, flags)
                                  : sendmsg(descriptor, &message, flags);
        if (sent == total)
            Py_RETURN_NONE;
        if (sent >= 0 || pnl_aio_would_block())
            return queue_rest(self, chunks, count, Py_MAX(sent, 0));
        PyErr_SetFromErrno(PyExc_OSError);
    }
    return pnl_aio_transport_fail(self, "Fatal write error on socket transport");
}

static bool is_bytes(PyObject *data)
{
    return PyBytes_CheckExact(data) || PyByteArray_CheckExact(data) || PyMemoryView_Check(data);
}

/* False where it is for the stock method to deal with, or to refuse. */
static bool try_writing(pnl_aio_transport *self, PyObject *const *items, Py_ssize_t count,
                        PyObject **result)
{
    Py_buffer chunks[MOST_CHUNKS];
    Py_ssize_t held = 0;
    for (; held < count && count <= MOST_CHUNKS && is_bytes(items[held]); held++) {
        if (PyObject_GetBuffer(items[held], &chunks[held], PyBUF_SIMPLE) < 0) {
            PyErr_Clear();
            break;
        }
    }
    bool writes = held == count && pnl_aio_transport_is_clear(self);
    if (writes)
        *result = transmit(self, chunks, count);
    while (held > 0)
        PyBuffer_Release(&chunks[--held]);
    return writes;
}

static PyObject *stream_write(pnl_aio_transport *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"write", 1, {"data"}};
    PyObject *data, *result;
    if (pnl_arguments_parse(&signature, args, count, keywords, &data) < 0)
        return NULL;
    if (try_writing(self, &data, 1, &result))
        return result;
    return pnl_aio_call(self, "_stock_write", data, NULL);
}

static PyObject *stream_writelines(pnl_aio_transport *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"writelines", 1, {"list_of_data"}};
    PyObject *lines, *result;
    if (pnl_arguments_parse(&signature, args, count, keywords, &lines) < 0)
        return NULL;
    if (PyList_CheckExact(lines) || PyTuple_CheckExact(lines)) {
        /* Locking a list instead would let go of the loop whenever the write waits. */
        PyObject *items = PNL_HAS_GIL ? Py_NewRef(lines) : PySequence_Tuple(lines);
        if (items == NULL)
            return NULL;
        bool written = try_writing(self, PySequence_Fast_ITEMS(items),
                                   PySequence_Fast_GET_SIZE(items), &result);
        Py_DECREF(items);
        if (written)
            return result;
    }
    return pnl_aio_call(self, "_stock_writelines", lines, NULL);
}

static PyMethodDef methods[] = {
    {"write", PNL_METHOD(stream_write), PNL_FASTCALL,
     "write($self, data)\n--\n\nSend the bytes now, and queue what the socket does not take."},
    {"writelines", PNL_METHOD(stream_writelines), PNL_FASTCALL,
     "writelines($self, list_of_data)\n--\n\nAs write() of each, in one system call."},
    {"_read_ready", PNL_METHOD(read_ready), METH_NOARGS, NULL},
    {0},
};

int pnl_aio_stream_setup(PyObject *module, pnl_state *state)
{
    return pnl_aio_transport_type_add(module, "pynodeloop._native.StreamPaths",
                                      sizeof(pnl_aio_transport), methods,
                                      &state->types.StreamPaths);
}
