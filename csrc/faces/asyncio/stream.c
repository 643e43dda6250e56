/* TCP and Unix stream sockets. No call here can block, so none releases the GIL. */
#include "faces/asyncio/transport.h"

#define FEW_CHUNKS 64
#define LARGE_READ (16 * 1024)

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

/* Stores what came in `data`, or NULL with an exception set, where it returns more than 0. A large
   read is likely to be followed by its like, which then goes straight into its object. */
static ssize_t receive(int descriptor, char *buffer, Py_ssize_t expected, PyObject **data)
{
    if (expected < LARGE_READ || (*data = PyBytes_FromStringAndSize(NULL, expected)) == NULL) {
        if (expected >= LARGE_READ)
            PyErr_Clear();
        ssize_t size = recv(descriptor, buffer, PNL_READ_BUFFER_SIZE, MSG_DONTWAIT);
        *data = size > 0 ? PyBytes_FromStringAndSize(buffer, size) : NULL;
        return size;
    }
    struct iovec parts[] = {{PyBytes_AS_STRING(*data), (size_t)expected},
                            {buffer, (size_t)(PNL_READ_BUFFER_SIZE - expected)}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    ssize_t size = recvmsg(descriptor, &message, MSG_DONTWAIT);
    if (size <= 0) {
        int error = errno;
        Py_CLEAR(*data);
        errno = error;
    } else if (_PyBytes_Resize(data, size) == 0 && size > expected) {
        memcpy(PyBytes_AS_STRING(*data) + expected, buffer, (size_t)(size - expected));
    }
    return size;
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
    PyObject *data;
    ssize_t size = receive(descriptor, loop->read_buffer, self->last_read, &data);
    if (size <= 0)
        return read_nothing(self, size);
    self->last_read = size;
    PyObject *result = pnl_aio_tell(self, self->state->names.data_received, data, NULL);
    return result
               ? result
               : pnl_aio_transport_fail(self, "Fatal error: protocol.data_received() call failed.");
}

/* What is left of a chunk. One that the caller could change later is copied. */
static PyObject *rest_of(const Py_buffer *chunk, Py_ssize_t sent)
{
    if (!PyBytes_CheckExact(chunk->obj))
        return PyBytes_FromStringAndSize((char *)chunk->buf + sent, chunk->len - sent);
    if (sent == 0)
        return Py_NewRef(chunk->obj);
    PyObject *view = PyMemoryView_FromObject(chunk->obj);
    PyObject *rest = view ? PySequence_GetSlice(view, sent, chunk->len) : NULL;
    Py_XDECREF(view);
    return rest;
}

/* What the socket did not take joins the backlog in one call, since that may tell the protocol to
   pause, and what the protocol then writes belongs behind all of it. */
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
    /* A later write would leave a gap. */
    return result ? result : pnl_aio_transport_fail(self, "Fatal write error on socket transport");
}

/* How many bytes the socket took, or -1 with errno set. */
static ssize_t send_chunks(int descriptor, const Py_buffer *chunks, Py_ssize_t count)
{
    const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    if (count == 1)
        return send(descriptor, chunks->buf, (size_t)chunks->len, flags);
    struct iovec parts[IOV_MAX];
    ssize_t total = 0, offered = 0;
    for (Py_ssize_t i = 0; i < count && total == offered;) {
        struct msghdr message = {.msg_iov = parts};
        for (; i < count && message.msg_iovlen < IOV_MAX; offered += chunks[i++].len)
            parts[message.msg_iovlen++] = (struct iovec){chunks[i].buf, (size_t)chunks[i].len};
        ssize_t sent = sendmsg(descriptor, &message, flags);
        if (sent < 0)
            return total > 0 ? total : -1;
        total += sent;
    }
    return total;
}

static PyObject *transmit(pnl_aio_transport *self, const Py_buffer *chunks, Py_ssize_t count)
{
    Py_ssize_t total = 0;
    int descriptor;
    for (Py_ssize_t i = 0; i < count; i++)
        total += chunks[i].len;
    if (total == 0)
        Py_RETURN_NONE;
    if (!pnl_aio_transport_is_clear(self))
        return queue_rest(self, chunks, count, 0);
    if (pnl_aio_descriptor(self->state, self->sock, &descriptor) == 0) {
        ssize_t sent = send_chunks(descriptor, chunks, count);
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

/* False where it is for Python to convert, refuse or drop. */
static bool try_writing(pnl_aio_transport *self, PyObject *const *items, Py_ssize_t count,
                        PyObject **result)
{
    Py_buffer few[FEW_CHUNKS], *chunks = count > FEW_CHUNKS ? PyMem_New(Py_buffer, count) : few;
    Py_ssize_t held = 0;
    for (; chunks != NULL && held < count && is_bytes(items[held]); held++) {
        if (PyObject_GetBuffer(items[held], &chunks[held], PyBUF_SIMPLE) < 0) {
            PyErr_Clear();
            break;
        }
    }
    bool writes = held == count && pnl_aio_transport_takes_writes(self);
    if (writes)
        *result = transmit(self, chunks, count);
    while (held > 0)
        PyBuffer_Release(&chunks[--held]);
    if (chunks != few)
        PyMem_Free(chunks);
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
    return pnl_aio_call(self, "_write_unusual", data, NULL);
}

static PyObject *stream_writelines(pnl_aio_transport *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"writelines", 1, {"list_of_data"}};
    PyObject *lines, *result;
    if (pnl_arguments_parse(&signature, args, count, keywords, &lines) < 0 ||
        (lines = PySequence_Tuple(lines)) == NULL)
        return NULL;
    if (!try_writing(self, PySequence_Fast_ITEMS(lines), PyTuple_GET_SIZE(lines), &result))
        result = pnl_aio_call(self, "_write_joined", lines, NULL);
    Py_DECREF(lines);
    return result;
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
