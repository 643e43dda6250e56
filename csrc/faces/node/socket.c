/* A Socket's stream operations, and its wire's events. */
#include "faces/node/socket.h"

#include "base/platform.h"

#include <netinet/tcp.h>

static bool is_reader(const pnl_socket *self)
{
    return self->wire != NULL && self->wire->reader.owner == (PyObject *)self;
}

static int call_method(PyObject *object, PyObject *name)
{
    Py_INCREF(object); /* a dialer can be dropped by its own method */
    int status = pnl_discard(PyObject_CallMethodNoArgs(object, name));
    Py_DECREF(object);
    return status;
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
    return pnl_raise_errno(ENOTCONN, "write");
}

/* A watcher does not wait for a handshake that its wire's reader may have given up on. */
static bool must_hold(const pnl_socket *self)
{
    return self->dialer != NULL || (is_reader(self) && !pnl_wire_is_ready(self->wire));
}

/* A write that the wire cannot finish now is ended by on_flushed, on_closed or
   pnl_socket_connected. */
static int socket_write(pnl_stream *stream, PyObject *const *chunks, Py_ssize_t count)
{
    pnl_socket *self = (pnl_socket *)stream;
    pnl_wire *wire = self->wire;
    if (must_hold(self)) {
        Py_XSETREF(self->held, pnl_tuple_from(chunks, count));
        return self->held ? 0 : -1;
    }
    if (wire == NULL)
        return refuse_unconnected();
    if (pnl_wire_send(wire, chunks, count, NULL) < 0)
        return -1;
    return pnl_wire_is_open(wire) && wire->backlog == 0 ? pnl_writable_written(stream, NULL) : 0;
}

static int socket_final(pnl_stream *stream)
{
    pnl_wire *wire = ((pnl_socket *)stream)->wire;
    if (must_hold((pnl_socket *)stream))
        return 0;
    if (wire != NULL) {
        if (pnl_wire_flush(wire) < 0)
            return -1;
        pnl_wire_shut(wire);
        /* A close may follow "finish", and would drop TLS's alert or another sink's writes. */
        if (wire->backlog > 0 && pnl_wire_is_open(wire))
            return 0;
    }
    return pnl_writable_finalized(stream, NULL);
}

int pnl_socket_connected(pnl_socket *self)
{
    pnl_stream *stream = &self->stream;
    PyObject *held = self->held;
    self->held = NULL;
    Py_CLEAR(self->dialer);
    if (held == NULL)
        return stream->writer.finalizing && !stream->destroyed ? socket_final(stream) : 0;
    int status = socket_write(stream, &PyTuple_GET_ITEM(held, 0), PyTuple_GET_SIZE(held));
    Py_DECREF(held);
    return status;
}

static int socket_destroy(pnl_stream *stream, PyObject *error)
{
    pnl_socket *self = (pnl_socket *)stream;
    PyObject *dialer = self->dialer;
    self->dialer = NULL;
    Py_CLEAR(self->held);
    int status = dialer ? call_method(dialer, PNL_NAME(self, cancel)) : 0;
    Py_XDECREF(dialer);
    if (self->wire != NULL && !self->wire->released) {
        status |= pnl_wire_flush(self->wire); /* earlier responses may be staged there */
        pnl_handle_close(&self->wire->handle);
        return status;
    }
    return status < 0 || pnl_stream_destroyed(stream, error) < 0 ? -1 : pnl_writable_cancel(stream);
}

/* Nobody reads any more, but what has been written must still arrive. */
static int socket_abandon(pnl_stream *stream)
{
    if (!stream->writer.exists || stream->writer.finished)
        return pnl_stream_destroy(stream, NULL);
    return call_method((PyObject *)stream, PNL_NAME(stream, destroy_soon));
}

/* The peer's end has ended our side too. A write after that is no mistake of the program's. */
static int socket_admit(pnl_stream *stream, PyObject *chunk, bool Py_UNUSED(last))
{
    if (chunk == NULL || !stream->writer.ending || !stream->reader.end_emitted ||
        stream->allow_half_open)
        return 0;
    PyObject *error = pnl_os_error_new(EPIPE, "write", NULL, NULL);
    int status = error ? pnl_stream_destroy(stream, error) : -1;
    Py_XDECREF(error);
    return status < 0 ? -1 : 1;
}

static const pnl_stream_ops ops = {
    .admit = socket_admit,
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

static void close_if_kept(pnl_socket *self)
{
    if (self->keeps_input && self->wire->at_eof)
        pnl_handle_close(&self->wire->handle);
}

static void on_end(PyObject *owner)
{
    invoke(owner, push, NULL);
    close_if_kept((pnl_socket *)owner);
}

void pnl_socket_keep_input(pnl_socket *self, Py_ssize_t room)
{
    pnl_reader *reader = &self->stream.reader;
    if (!is_reader(self) || reader->flow == PNL_FLOWING || reader->has_data_listener ||
        reader->has_readable_listener || (reader->pipes && PyList_GET_SIZE(reader->pipes) > 0))
        return;
    self->keeps_input = true;
    reader->high_water_mark = Py_MAX(reader->high_water_mark, room);
    pnl_wire_set_reading(self->wire, true);
    close_if_kept(self);
}

static int finish_write(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_stream *stream = (pnl_stream *)target;
    return (stream->writer.writing ? pnl_writable_written : pnl_writable_finalized)(stream, NULL);
}

static void on_flushed(PyObject *owner)
{
    const pnl_writer *writer = &((pnl_stream *)owner)->writer;
    if ((writer->writing || writer->finalizing) && !must_hold((pnl_socket *)owner))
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

static int tell_secured(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_socket *self = (pnl_socket *)target;
    if (self->dialer == NULL && is_reader(self) && pnl_socket_connected(self) < 0)
        return -1;
    return self->dialer ? call_method(self->dialer, PNL_NAME(self, secured))
                        : pnl_notify(target, loop->state->names.secure, NULL);
}

static void on_secured(PyObject *owner)
{
    invoke(owner, tell_secured, NULL);
}

static int emit_session(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(argument))
{
    PyObject *session = pnl_tls_socket_session((pnl_socket *)target, NULL);
    int status = session ? pnl_notify(target, loop->state->names.session, session) : -1;
    Py_XDECREF(session);
    return status;
}

static void on_new_session(PyObject *owner)
{
    if (pnl_listener_count(owner, PNL_NAME(owner, session)) > 0)
        invoke(owner, emit_session, NULL);
}

static int finish_close(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_stream *stream = (pnl_stream *)target;
    pnl_socket *self = (pnl_socket *)target;
    if (self->keeps_input && self->wire->at_eof && !stream->destroyed && !stream->writer.writing)
        return pnl_notify(target, PNL_NAME(self, _input_kept), NULL);
    PyObject *error = pnl_wire_error(self->wire);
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
    .secured = on_secured,
    .new_session = on_new_session,
    .closed = on_closed,
};

pnl_socket *pnl_socket_new(pnl_loop *loop, PyTypeObject *type)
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
    pnl_socket *self =
        pnl_socket_new(loop, wire->tls ? loop->state->types.TLSSocket : loop->state->types.Socket);
    if (self == NULL)
        return NULL;
    self->wire = (pnl_wire *)Py_NewRef(wire);
    self->stream.quiet_errors = true;
    self->options.timeout = wire->silence_limit;
    if (wire->released)
        self->stream.destroyed = self->stream.closed = self->stream.close_emitted = true;
    else
        pnl_wire_attach(&wire->watcher, &sink, self);
    return self;
}

void pnl_socket_hand_over(pnl_socket *self, const pnl_sink *reader, void *owner)
{
    pnl_wire_attach(&self->wire->watcher, &sink, self);
    pnl_wire_attach(&self->wire->reader, reader, owner);
    self->stream.quiet_errors = true;
}

static int apply_option(pnl_socket *self, int level, int option, int value)
{
    if (setsockopt(pnl_wire_descriptor(self->wire), level, option, &value, sizeof(value)) == 0)
        return 0;
    return pnl_raise_errno(errno, "setsockopt");
}

int pnl_socket_apply_options(pnl_socket *self)
{
    pnl_socket_options options = self->options;
    pnl_wire *wire = self->wire;
    if (wire == NULL)
        return self->dialer ? call_method(self->dialer, PNL_NAME(self, configure)) : 0;
    self->options.no_delay = self->options.keep_alive = 0;
    self->options.timeout_changed = false;
    if (!pnl_wire_is_open(wire))
        return 0;
    pnl_handle_set_referenced(&wire->handle, !options.unreferenced);
    if (options.timeout_changed && pnl_wire_set_silence_limit(wire, options.timeout) < 0)
        return -1;
    if (wire->handle.uv->type != UV_TCP)
        return 0;
    if ((options.no_delay &&
         apply_option(self, IPPROTO_TCP, TCP_NODELAY, options.no_delay > 0) < 0) ||
        (options.keep_alive &&
         apply_option(self, SOL_SOCKET, SO_KEEPALIVE, options.keep_alive > 0) < 0))
        return -1;
    if (options.keep_alive <= 0 || options.keep_alive_seconds == 0)
        return 0;
    return apply_option(self, IPPROTO_TCP, PNL_TCP_KEEPIDLE, options.keep_alive_seconds);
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
    if (pnl_socket_apply_options(self) < 0)
        return -1;
    if (!self->stream.reader.exists)
        return 0;
    pnl_wire_set_reading(wire, true);
    self->stream.reader.in_call = false;
    return wire->at_eof ? pnl_tick(self->stream.loop, push, self, NULL) : 0;
}
