#include "faces/node/socket.h"

#include "core/timeout.h"

#include <unistd.h>

static bool is_reader(const pnl_socket *self)
{
    return self->wire != NULL && self->wire->reader.owner == (PyObject *)self;
}

static int socket_read(pnl_stream *stream, Py_ssize_t Py_UNUSED(size))
{
    pnl_socket *self = (pnl_socket *)stream;
    if (is_reader(self))
        pnl_wire_set_reading(self->wire, true);
    return 0;
}

static int refuse_unconnected(void)
{
    return pnl_raise(pnl_os_error_new(ENOTCONN, "write", NULL, NULL));
}

/* A write that the wire cannot finish now is ended by on_flushed or on_closed. */
static int socket_write(pnl_stream *stream, PyObject *const *chunks, Py_ssize_t count)
{
    pnl_wire *wire = ((pnl_socket *)stream)->wire;
    if (wire == NULL)
        return refuse_unconnected();
    if (pnl_wire_send(wire, chunks, count, NULL) < 0)
        return -1;
    return pnl_wire_is_open(wire) && wire->backlog == 0 ? pnl_writable_written(stream, NULL) : 0;
}

static int socket_final(pnl_stream *stream)
{
    pnl_wire *wire = ((pnl_socket *)stream)->wire;
    if (wire != NULL) {
        if (pnl_wire_flush(wire) < 0)
            return -1;
        pnl_wire_shut(wire);
    }
    return pnl_writable_finalized(stream, NULL);
}

static int socket_destroy(pnl_stream *stream, PyObject *error)
{
    pnl_wire *wire = ((pnl_socket *)stream)->wire;
    if (wire == NULL || wire->released)
        return pnl_stream_destroyed(stream, error);
    pnl_handle_close(&wire->handle);
    return 0;
}

/* Nobody reads any more, but what has been written must still arrive. */
static int socket_abandon(pnl_stream *stream)
{
    if (!stream->writer.exists || stream->writer.finished)
        return pnl_stream_destroy(stream, NULL);
    return pnl_discard(PyObject_CallMethod((PyObject *)stream, "destroy_soon", NULL));
}

static const pnl_stream_ops ops = {
    .read = socket_read,
    .write = socket_write,
    .final = socket_final,
    .destroy = socket_destroy,
    .abandon = socket_abandon,
};

static void invoke(PyObject *owner, pnl_action action, PyObject *argument)
{
    pnl_socket *self = (pnl_socket *)owner;
    pnl_invoke(self->stream.loop, self->context, action, owner, argument);
}

static int push(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *chunk)
{
    pnl_socket *self = (pnl_socket *)target;
    int wants_more = pnl_readable_push(&self->stream, chunk);
    if (wants_more == 0 && !self->stream.reader.fetching)
        pnl_wire_set_reading(self->wire, false);
    if (wants_more < 0)
        return -1;
    /* The end is emitted even if nobody has been reading. */
    return chunk == NULL ? pnl_readable_prod(&self->stream) : 0;
}

static void on_data(PyObject *owner, const char *data, size_t size)
{
    PyObject *chunk = PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
    if (chunk == NULL) {
        PyErr_Clear();
        pnl_wire_fail(((pnl_socket *)owner)->wire, ENOMEM, "read");
        return;
    }
    invoke(owner, push, chunk);
    Py_DECREF(chunk);
}

static void on_end(PyObject *owner)
{
    invoke(owner, push, NULL);
}

static int finish_write(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    return pnl_writable_written((pnl_stream *)target, NULL);
}

static void on_flushed(PyObject *owner)
{
    if (((pnl_stream *)owner)->writer.writing)
        invoke(owner, finish_write, NULL);
}

static int emit_timeout(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(argument))
{
    return pnl_notify(target, loop->state->names.timeout, NULL);
}

static void on_timed_out(PyObject *owner)
{
    invoke(owner, emit_timeout, NULL);
}

static int finish_close(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_stream *stream = (pnl_stream *)target;
    PyObject *error = pnl_wire_error(((pnl_socket *)target)->wire);
    if (error == NULL)
        return -1;
    bool was_destroying = stream->destroying;
    PyObject *cause = stream->destroyed ? stream->error : pnl_given(error) ? error : NULL;
    int status =
        was_destroying ? pnl_stream_destroyed(stream, cause) : pnl_stream_destroy(stream, cause);
    Py_DECREF(error);
    return status < 0 ? -1 : pnl_writable_cancel(stream);
}

static void on_closed(PyObject *owner)
{
    invoke(owner, finish_close, NULL);
}

static const pnl_sink sink = {
    .data = on_data,
    .end = on_end,
    .flushed = on_flushed,
    .timed_out = on_timed_out,
    .closed = on_closed,
};

static pnl_socket *socket_alloc(pnl_loop *loop, PyTypeObject *type)
{
    pnl_socket *self = pnl_stream_new(loop, type, &ops, PNL_DUPLEX);
    if (self == NULL)
        return NULL;
    self->stream.is_socket = self->stream.writer.batches = true;
    self->stream.allow_half_open = false;
    return self;
}

pnl_socket *pnl_socket_watching(pnl_wire *wire)
{
    pnl_attachment *place = wire->reader.sink == &sink ? &wire->reader : &wire->watcher;
    if (place->sink == &sink)
        return (pnl_socket *)Py_NewRef(place->owner);
    pnl_loop *loop = wire->handle.loop;
    pnl_socket *self = socket_alloc(loop, loop->state->types.Socket);
    if (self == NULL)
        return NULL;
    self->wire = (pnl_wire *)Py_NewRef(wire);
    self->stream.quiet_errors = true;
    if (wire->released)
        self->stream.destroyed = self->stream.closed = self->stream.close_emitted = true;
    else
        pnl_wire_attach(&wire->watcher, &sink, self);
    return self;
}

int pnl_socket_take_over(pnl_socket *self, pnl_wire *wire)
{
    PyObject *context;
    if (pnl_context_capture(&context) < 0)
        return -1;
    Py_XSETREF(self->context, context);
    Py_XSETREF(self->wire, (pnl_wire *)Py_NewRef(wire));
    pnl_wire_attach(&wire->reader, &sink, self);
    if (wire->watcher.owner == (PyObject *)self)
        pnl_wire_attach(&wire->watcher, NULL, NULL);
    if (!self->stream.reader.exists)
        return 0;
    pnl_wire_set_reading(wire, true);
    self->stream.reader.in_call = false;
    return wire->at_eof ? pnl_tick(self->stream.loop, push, self, NULL) : 0;
}

static PyObject *socket_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kw))
{
    pnl_state *state = pnl_state_of_type(type);
    pnl_loop *loop = state ? pnl_loop_current(state) : NULL;
    return loop ? (PyObject *)socket_alloc(loop, type) : NULL;
}

static int check_unconnected(pnl_socket *self)
{
    if (pnl_loop_check(self->stream.loop) < 0)
        return -1;
    if (self->wire == NULL && !self->stream.destroyed)
        return 0;
    return pnl_raise(pnl_os_error_new(self->wire ? EISCONN : EBADF, "connect", NULL, NULL));
}

static PyObject *socket_attach(pnl_socket *self, PyObject *object)
{
    pnl_wire *wire = (pnl_wire *)object;
    if (check_unconnected(self) < 0)
        return NULL;
    if (!Py_IS_TYPE(object, self->stream.emitter.state->types.Wire) || !pnl_wire_is_open(wire) ||
        wire->reader.sink != NULL || wire->handle.loop != self->stream.loop) {
        pnl_raise_type("wire", "an unused Wire of this loop", object);
        return NULL;
    }
    return pnl_socket_take_over(self, wire) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *socket_open(pnl_socket *self, PyObject *args)
{
    int descriptor, readable, writable;
    if (!PyArg_ParseTuple(args, "ipp", &descriptor, &readable, &writable) ||
        check_unconnected(self) < 0)
        return NULL;
    /* A copy of our own: libuv aborts if a descriptor that it polls is closed behind its back, or
       cannot be polled. */
    uv_handle_type type = uv_guess_handle(descriptor);
    bool polls = type == UV_TCP || type == UV_NAMED_PIPE || type == UV_TTY;
    int copy = polls ? fcntl(descriptor, F_DUPFD_CLOEXEC, 3) : -1;
    if (copy < 0) {
        pnl_raise(pnl_os_error_new(polls ? errno : ENOTSOCK, "open", NULL, NULL));
        return NULL;
    }
    pnl_wire *wire = pnl_wire_open(self->stream.loop, copy, type == UV_TCP, NULL);
    if (wire == NULL)
        return NULL;
    self->stream.reader.exists = readable;
    self->stream.writer.exists = writable;
    int status = pnl_socket_take_over(self, wire);
    if (status < 0)
        pnl_handle_close(&wire->handle);
    Py_DECREF(wire);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *destroy_on_finish(pnl_stream *stream, PyObject *Py_UNUSED(ignored))
{
    if (pnl_loop_check(stream->loop) < 0 || pnl_stream_destroy(stream, NULL) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *socket_destroy_soon(pnl_stream *stream, PyObject *Py_UNUSED(ignored))
{
    static PyMethodDef definition = {"destroy", PNL_METHOD(destroy_on_finish), METH_NOARGS, NULL};
    if (!stream->writer.exists || stream->writer.finished)
        return destroy_on_finish(stream, NULL);
    if (pnl_loop_check(stream->loop) < 0 ||
        (pnl_writable_is_open(stream) && pnl_writable_end(stream, NULL, NULL) < 0))
        return NULL;
    PyObject *listener = PyCFunction_New(&definition, (PyObject *)stream);
    int status =
        listener ? pnl_emitter_add(stream, PNL_NAME(stream, finish), listener, PNL_ONCE) : -1;
    Py_XDECREF(listener);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

/* 1 if the socket has an open wire, 0 if not, -1 from the wrong thread. */
static int has_wire(pnl_socket *self)
{
    if (pnl_loop_check(self->stream.loop) < 0)
        return -1;
    return self->wire != NULL && pnl_wire_is_open(self->wire);
}

static PyObject *socket_reset(pnl_socket *self, PyObject *Py_UNUSED(ignored))
{
    int open = has_wire(self);
    if (open > 0)
        pnl_wire_reset(self->wire);
    return open < 0 || pnl_stream_destroy(&self->stream, NULL) < 0 ? NULL : Py_NewRef(self);
}

static PyObject *socket_set_timeout(pnl_socket *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"set_timeout", 1, {"timeout", "callback"}};
    PyObject *values[2] = {0};
    uint64_t limit;
    int enabled, open;
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0 ||
        pnl_delay_parse(values[0], "timeout", &limit) < 0 ||
        (enabled = PyObject_IsTrue(values[0])) < 0 || (open = has_wire(self)) < 0 ||
        (open && pnl_wire_set_silence_limit(self->wire, enabled ? limit : 0) < 0))
        return NULL;
    if (enabled && pnl_given(values[1]) &&
        pnl_emitter_add(self, PNL_NAME(self, timeout), values[1], PNL_ONCE) < 0)
        return NULL;
    return Py_NewRef(self);
}

static PyObject *change_reference(pnl_socket *self, bool referenced)
{
    int open = has_wire(self);
    if (open > 0)
        pnl_handle_set_referenced(&self->wire->handle, referenced);
    return open < 0 ? NULL : Py_NewRef(self);
}

static PyObject *socket_ref(pnl_socket *self, PyObject *Py_UNUSED(ignored))
{
    return change_reference(self, true);
}

static PyObject *socket_unref(pnl_socket *self, PyObject *Py_UNUSED(ignored))
{
    return change_reference(self, false);
}

static PyObject *address_of(pnl_socket *self, bool of_peer)
{
    if (self->wire == NULL)
        Py_RETURN_NONE;
    if (pnl_wire_is_open(self->wire) && pnl_loop_check(self->stream.loop) < 0)
        return NULL;
    return pnl_wire_address(self->wire, of_peer);
}

static PyObject *socket_address(pnl_socket *self, PyObject *Py_UNUSED(ignored))
{
    return address_of(self, false);
}

#define REMOTE 4

/* `which` is the index of a field of Address, plus REMOTE for the peer's. */
static PyObject *get_address_field(pnl_socket *self, void *which)
{
    PyObject *address = address_of(self, (intptr_t)which >= REMOTE);
    if (pnl_given(address))
        Py_SETREF(address, PySequence_GetItem(address, (intptr_t)which % REMOTE));
    return address;
}

static PyObject *get_bytes_read(pnl_socket *self, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLongLong(self->wire ? self->wire->bytes_read : 0);
}

static PyObject *get_bytes_written(pnl_socket *self, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLongLong(self->wire ? self->wire->bytes_written : 0);
}

static int socket_traverse(pnl_socket *self, visitproc visit, void *arg)
{
    Py_VISIT(self->context);
    return pnl_stream_traverse(&self->stream, visit, arg);
}

static int socket_clear(pnl_socket *self)
{
    Py_CLEAR(self->context);
    Py_CLEAR(self->wire);
    return pnl_stream_clear(&self->stream);
}

static PyMethodDef methods[] = {
    {"_attach", PNL_METHOD(socket_attach), METH_O, "Carry an accepted Wire."},
    {"_open", PNL_METHOD(socket_open), METH_VARARGS,
     "_open($self, descriptor, readable, writable, /)\n--\n\n"
     "Carry a copy of a socket's or a pipe's descriptor."},
    {"address", PNL_METHOD(socket_address), METH_NOARGS,
     "address($self, /)\n--\n\nThe local (address, family, port), or None."},
    {"destroy_soon", PNL_METHOD(socket_destroy_soon), METH_NOARGS,
     "destroy_soon($self, /)\n--\n\nEnd it, and close it once all has been written."},
    {"reset_and_destroy", PNL_METHOD(socket_reset), METH_NOARGS,
     "reset_and_destroy($self, /)\n--\n\nClose it with a TCP reset. Returns self."},
    {"set_timeout", PNL_METHOD(socket_set_timeout), PNL_FASTCALL,
     "set_timeout($self, timeout, callback=None)\n--\n\n"
     "Emit 'timeout' after that many milliseconds without traffic; 0 is never. Returns self."},
    {"ref", PNL_METHOD(socket_ref), METH_NOARGS,
     "ref($self, /)\n--\n\nKeep the loop alive while it is reading or writing. Returns self."},
    {"unref", PNL_METHOD(socket_unref), METH_NOARGS,
     "unref($self, /)\n--\n\nLet the loop end while it is open. Returns self."},
    {0},
};

static PyGetSetDef properties[] = {
    {"local_address", (getter)get_address_field, NULL, "Our IP address.", (void *)0},
    {"local_family", (getter)get_address_field, NULL, "'IPv4' or 'IPv6'.", (void *)1},
    {"local_port", (getter)get_address_field, NULL, "Our port.", (void *)2},
    {"remote_address", (getter)get_address_field, NULL, "The peer's IP address.", (void *)REMOTE},
    {"remote_family", (getter)get_address_field, NULL, "'IPv4' or 'IPv6'.", (void *)(REMOTE + 1)},
    {"remote_port", (getter)get_address_field, NULL, "The peer's port.", (void *)(REMOTE + 2)},
    {"bytes_read", (getter)get_bytes_read, NULL, "How much has been received.", NULL},
    {"bytes_written", (getter)get_bytes_written, NULL, "How much has been sent.", NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Socket(**options)\n--\n\nA TCP or Unix connection, as a Duplex stream."},
    {Py_tp_new, socket_new},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, socket_traverse},
    {Py_tp_clear, socket_clear},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop.net.Socket",
    .basicsize = sizeof(pnl_socket),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_socket_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, state->types.Duplex, &state->types.Socket);
}
