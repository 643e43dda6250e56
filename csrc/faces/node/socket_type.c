/* Socket as Python sees it. */
#include "base/import.h"
#include "core/timeout.h"
#include "faces/node/socket.h"

static PyObject *socket_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kw))
{
    pnl_state *state = pnl_state_of_type(type);
    pnl_loop *loop = state ? pnl_loop_current(state) : NULL;
    return loop ? (PyObject *)pnl_socket_new(loop, type) : NULL;
}

static int check_unconnected(pnl_socket *self)
{
    if (pnl_loop_check(self->stream.loop) < 0)
        return -1;
    if (self->wire == NULL && !self->stream.destroyed)
        return 0;
    return pnl_raise_errno(self->wire ? EISCONN : EBADF, "connect");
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
       cannot be polled. Nor may it have a terminal, whose last input it drops at a hang-up. */
    uv_handle_type type = uv_guess_handle(descriptor);
    bool polls = type == UV_TCP || type == UV_NAMED_PIPE;
    int copy = polls ? fcntl(descriptor, F_DUPFD_CLOEXEC, 3) : -1;
    if (copy < 0) {
        pnl_raise_errno(polls ? errno : ENOTSOCK, "open");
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
    PNL_GUARD(stream);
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

static PyObject *socket_keep_input(pnl_socket *self, PyObject *argument)
{
    Py_ssize_t room;
    int open = pnl_size_parse(argument, "room", &room) < 0 ? -1 : has_wire(self);
    if (open > 0)
        pnl_socket_keep_input(self, room);
    return open < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *socket_descriptor(pnl_socket *self, PyObject *Py_UNUSED(ignored))
{
    int open = has_wire(self);
    if (open <= 0 || self->wire->tls != NULL)
        return open < 0 ? NULL : Py_NewRef(Py_None);
    return PyLong_FromLong(pnl_wire_descriptor(self->wire));
}

static PyObject *socket_stop_reading(pnl_socket *self, PyObject *Py_UNUSED(ignored))
{
    int open = has_wire(self);
    if (open > 0) {
        pnl_wire_set_reading(self->wire, false);
        self->stream.reader.fetching = false;
    }
    return open < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *socket_reset(pnl_socket *self, PyObject *Py_UNUSED(ignored))
{
    int open = has_wire(self);
    if (open > 0)
        pnl_wire_reset(self->wire);
    return open < 0 || pnl_stream_destroy(&self->stream, NULL) < 0 ? NULL : Py_NewRef(self);
}

static PyObject *with_options(pnl_socket *self)
{
    if (pnl_loop_check(self->stream.loop) < 0 || pnl_socket_apply_options(self) < 0)
        return NULL;
    return Py_NewRef(self);
}

static PyObject *socket_set_timeout(pnl_socket *self, PNL_ARGUMENTS)
{
    static const pnl_signature signature = {"set_timeout", 1, {"timeout", "callback"}};
    PyObject *values[2] = {0};
    uint64_t limit;
    int enabled;
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0 ||
        pnl_delay_parse(values[0], "timeout", &limit) < 0 ||
        (enabled = PyObject_IsTrue(values[0])) < 0 || pnl_loop_check(self->stream.loop) < 0 ||
        (enabled && pnl_given(values[1]) &&
         pnl_emitter_add(self, PNL_NAME(self, timeout), values[1], PNL_ONCE) < 0))
        return NULL;
    self->options.timeout = enabled ? limit : 0;
    self->options.timeout_changed = true;
    return with_options(self);
}

static PyObject *socket_set_no_delay(pnl_socket *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"no_delay", NULL};
    int enabled = true;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|p:set_no_delay", names, &enabled))
        return NULL;
    self->options.no_delay = enabled ? 1 : -1;
    return with_options(self);
}

static PyObject *socket_set_keep_alive(pnl_socket *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"enable", "initial_delay", NULL};
    int enabled = false;
    double delay = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|pd:set_keep_alive", names, &enabled, &delay))
        return NULL;
    self->options.keep_alive = enabled ? 1 : -1;
    self->options.keep_alive_seconds = delay >= 1000 ? (int)Py_MIN(delay / 1000, INT16_MAX) : 0;
    return with_options(self);
}

static PyObject *change_reference(pnl_socket *self, bool referenced)
{
    self->options.unreferenced = !referenced;
    return with_options(self);
}

static PyObject *socket_connect(pnl_socket *self, PyObject *args, PyObject *options)
{
    return pnl_call_python("pynodeloop.net._connect", "connect_socket", "OOO", self, args,
                           options ? options : Py_None);
}

static PyObject *socket_begin_connecting(pnl_socket *self, PyObject *dialer)
{
    if (check_unconnected(self) < 0)
        return NULL;
    if (self->dialer != NULL) {
        pnl_raise_errno(EALREADY, "connect");
        return NULL;
    }
    self->dialer = Py_NewRef(dialer);
    Py_RETURN_NONE;
}

static PyObject *socket_end_connecting(pnl_socket *self, PyObject *Py_UNUSED(ignored))
{
    if (pnl_loop_check(self->stream.loop) < 0 || pnl_socket_connected(self) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *socket_release(pnl_socket *self, PyObject *Py_UNUSED(ignored))
{
    int open = has_wire(self);
    if (open <= 0 || self->wire->reader.owner != (PyObject *)self || self->dialer != NULL) {
        if (open >= 0)
            pnl_raise_errno(ENOTCONN, "start_tls");
        return NULL;
    }
    pnl_socket_hand_over(self, NULL, NULL);
    return Py_NewRef(self->wire);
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
    return pnl_wire_address(self->wire, of_peer, true);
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

static PyObject *get_connecting(pnl_socket *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(self->dialer != NULL);
}

static PyObject *get_pending(pnl_socket *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(self->dialer != NULL || self->wire == NULL);
}

static PyObject *get_timeout(pnl_socket *self, void *Py_UNUSED(closure))
{
    return PyFloat_FromDouble((double)self->options.timeout / (double)PNL_MILLISECOND);
}

static PyObject *socket_has_ref(pnl_socket *self, PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(!self->options.unreferenced);
}

static int socket_traverse(pnl_socket *self, visitproc visit, void *arg)
{
    Py_VISIT(self->context);
    Py_VISIT(self->dialer);
    Py_VISIT(self->wire);
    return pnl_stream_traverse(&self->stream, visit, arg);
}

static int socket_clear(pnl_socket *self)
{
    Py_CLEAR(self->context);
    Py_CLEAR(self->dialer);
    Py_CLEAR(self->held);
    Py_CLEAR(self->wire);
    return pnl_stream_clear(&self->stream);
}

static PyMethodDef methods[] = {
    {"_attach", PNL_METHOD(socket_attach), METH_O, "Carry a connected Wire."},
    {"_open", PNL_METHOD(socket_open), METH_VARARGS,
     "_open($self, descriptor, readable, writable, /)\n--\n\n"
     "Carry a copy of a socket's or a pipe's descriptor."},
    {"_keep_input", PNL_METHOD(socket_keep_input), METH_O,
     "If nobody is reading, take in that many bytes, and close the descriptor at their end."},
    {"_descriptor", PNL_METHOD(socket_descriptor), METH_NOARGS,
     "Return the descriptor, or None unless it is connected and plain."},
    {"_stop_reading", PNL_METHOD(socket_stop_reading), METH_NOARGS,
     "Leave the input in the kernel until the stream is next read."},
    {"_release", PNL_METHOD(socket_release), METH_NOARGS,
     "Return the Wire for another Socket to carry, and only watch it from here on."},
    {"_begin_connecting", PNL_METHOD(socket_begin_connecting), METH_O, "Hold writes for a Dialer."},
    {"_end_connecting", PNL_METHOD(socket_end_connecting), METH_NOARGS, "Let them go."},
    {"connect", PNL_METHOD(socket_connect), METH_VARARGS | METH_KEYWORDS,
     "connect($self, port=None, host=None, callback=None, **options)\n--\n\n"
     "Connect it, as net.connect() does. Returns self."},
    {"set_no_delay", PNL_METHOD(socket_set_no_delay), METH_VARARGS | METH_KEYWORDS,
     "set_no_delay($self, no_delay=True)\n--\n\nSwitch Nagle's algorithm off. Returns self."},
    {"set_keep_alive", PNL_METHOD(socket_set_keep_alive), METH_VARARGS | METH_KEYWORDS,
     "set_keep_alive($self, enable=False, initial_delay=0)\n--\n\n"
     "Probe a peer that has been silent for initial_delay milliseconds. Returns self."},
    {"has_ref", PNL_METHOD(socket_has_ref), METH_NOARGS,
     "has_ref($self, /)\n--\n\nWhether it may keep the loop alive."},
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
    {"connecting", (getter)get_connecting, NULL, "Whether connect() is still at work.", NULL},
    {"pending", (getter)get_pending, NULL, "Whether it has yet to be connected.", NULL},
    {"timeout", (getter)get_timeout, NULL, "What set_timeout() set, or 0.", NULL},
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
