/* Framer as Python sees it, and its output. */
#include "faces/node/websocket.h"

#include "base/arguments.h"

#include <openssl/err.h>
#include <openssl/rand.h>

/* From this size on, a payload that needs no mask is sent from where it is. */
#define LARGE_PAYLOAD (32 * 1024)

static int check_socket(pnl_socket *socket)
{
    if (pnl_stream_check(&socket->stream) < 0)
        return -1;
    if (socket->wire != NULL && !socket->wire->released && socket->dialer == NULL &&
        socket->wire->reader.owner == (PyObject *)socket)
        return 0;
    return pnl_raise_errno(ENOTCONN, "upgrade");
}

static PyObject *framer_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    pnl_state *state = pnl_state_of_type(type);
    pnl_socket *socket;
    PyObject *head, *owner;
    int is_client;
    Py_ssize_t limit;
    if (state == NULL || !PyArg_ParseTuple(args, "O!SOpn:Framer", state->types.Socket, &socket,
                                           &head, &owner, &is_client, &limit))
        return NULL;
    pnl_framer *self = (pnl_framer *)type->tp_alloc(type, 0);
    if (self == NULL)
        return NULL;
    size_t head_size = (size_t)PyBytes_GET_SIZE(head);
    if (pnl_context_capture(&self->context) < 0 || check_socket(socket) < 0 ||
        (head_size && pnl_buffer_append(&self->unparsed, PyBytes_AS_STRING(head), head_size) < 0)) {
        Py_DECREF(self);
        return NULL;
    }
    self->socket = (pnl_socket *)Py_NewRef(socket);
    self->loop = socket->stream.loop;
    self->owner = Py_NewRef(owner);
    self->parser.masked = !is_client;
    self->parser.limit = limit > 0 ? (uint64_t)limit : PY_SSIZE_T_MAX;
    pnl_socket_hand_over(socket, &pnl_framer_sink, self);
    pnl_framer_resume_later(self);
    return (PyObject *)self;
}

/* RFC 6455 5.3: each key must be unpredictable. They are drawn many at a time. */
static const uint8_t *next_key(pnl_framer *self)
{
    if (self->keys_left == 0) {
        if (RAND_bytes(&self->keys[0][0], sizeof(self->keys)) != 1) {
            ERR_clear_error();
            PyErr_SetString(PyExc_OSError, "OpenSSL has no random bytes for a masking key");
            return NULL;
        }
        self->keys_left = Py_ARRAY_LENGTH(self->keys);
    }
    return self->keys[--self->keys_left];
}

/* Both go to the kernel in one call. Returns whether there is room for more, or -1. */
static int write_apart(pnl_stream *stream, PyObject *head, PyObject *payload, PyObject *callback)
{
    stream->writer.corks++;
    bool failed = pnl_writable_write(stream, head, NULL) < 0 ||
                  pnl_writable_write(stream, payload, callback) < 0;
    bool uncorked = stream->writer.corks > 0 && --stream->writer.corks == 0;
    if (failed || (uncorked && pnl_writable_proceed(stream) < 0))
        return -1;
    return pnl_writable_is_open(stream) && stream->writer.length < stream->writer.high_water_mark;
}

static int write_frame(pnl_framer *self, pnl_ws_opcode opcode, bool fin, PyObject *payload,
                       PyObject *callback)
{
    const uint8_t *key = NULL;
    if (!self->parser.masked && (key = next_key(self)) == NULL)
        return -1;
    size_t size = (size_t)PyBytes_GET_SIZE(payload),
           head_size = pnl_ws_head_size(size, key != NULL);
    size_t copied = key == NULL && size >= LARGE_PAYLOAD ? 0 : size;
    PyObject *frame = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(head_size + copied));
    if (frame == NULL)
        return -1;
    if (!pnl_ws_is_control(opcode)) {
        opcode = self->sending_message ? PNL_WS_CONTINUATION : opcode;
        self->sending_message = !fin;
    }
    char *out = PyBytes_AS_STRING(frame);
    pnl_ws_write_head(out, opcode, fin, key, size);
    pnl_ws_write_payload(out + head_size, PyBytes_AS_STRING(payload), copied, key);
    pnl_stream *stream = &self->socket->stream;
    int has_room = copied == size ? pnl_writable_write(stream, frame, callback)
                                  : write_apart(stream, frame, payload, callback);
    Py_DECREF(frame);
    return has_room;
}

static int check_control(pnl_ws_opcode opcode, bool fin, Py_ssize_t size)
{
    if (!pnl_ws_is_control(opcode) || (fin && size <= PNL_WS_MAX_CONTROL))
        return 0;
    return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_INVALID_ARG_VALUE",
                                   "a ping or a pong carries at most 125 bytes, not %zd", size));
}

/* A peer must close on text that is not UTF-8. A fragment may end inside a character. */
static int check_text(const pnl_framer *self, pnl_ws_opcode opcode, bool fin, PyObject *payload)
{
    if (opcode != PNL_WS_TEXT || !fin || self->sending_message)
        return 0;
    return pnl_discard(PyUnicode_FromEncodedObject(payload, NULL, NULL));
}

static PyObject *framer_send(pnl_framer *self, PyObject *const *args, Py_ssize_t count)
{
    long opcode = count == 4 ? PyLong_AsLong(args[0]) : -1;
    if (opcode < PNL_WS_TEXT || opcode > PNL_WS_PONG || !pnl_ws_is_opcode((int)opcode)) {
        PyErr_SetString(PyExc_TypeError, "send() takes an opcode, data, fin and a callback");
        return NULL;
    }
    int fin = PyObject_IsTrue(args[2]);
    PyObject *callback = pnl_given(args[3]) ? args[3] : NULL;
    if (fin < 0 || pnl_loop_check(self->loop) < 0 ||
        (callback && pnl_callback_check(callback, "callback", 1, "(err)") < 0))
        return NULL;
    PyObject *payload = pnl_bytes_from(args[1], "data");
    int has_room = -1;
    if (payload != NULL && check_control(opcode, fin, PyBytes_GET_SIZE(payload)) == 0 &&
        (PyUnicode_Check(args[1]) || check_text(self, opcode, fin, payload) == 0))
        has_room = write_frame(self, opcode, fin, payload, callback);
    Py_XDECREF(payload);
    if (has_room < 0 || (!has_room && pnl_framer_uncork(self) < 0))
        return NULL;
    return PyBool_FromLong(has_room);
}

/* A hold takes effect on the wire only at the next read, so that a short one costs nothing. */
static PyObject *framer_set_held(pnl_framer *self, PyObject *held)
{
    if (pnl_loop_check(self->loop) < 0)
        return NULL;
    self->held = held == Py_True && !self->stopped;
    if (!self->held)
        pnl_framer_resume_later(self);
    Py_RETURN_NONE;
}

static PyObject *framer_stop(pnl_framer *self, PyObject *Py_UNUSED(ignored))
{
    if (pnl_loop_check(self->loop) < 0 || pnl_framer_uncork(self) < 0)
        return NULL;
    self->stopped = true;
    Py_CLEAR(self->message);
    return framer_set_held(self, Py_False);
}

static int framer_traverse(pnl_framer *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->socket);
    Py_VISIT(self->owner);
    Py_VISIT(self->context);
    return 0;
}

/* The socket stays to the end, since every method needs it; its own clearing breaks any cycle. */
static int framer_clear(pnl_framer *self)
{
    Py_CLEAR(self->owner);
    Py_CLEAR(self->context);
    return 0;
}

static void framer_dealloc(pnl_framer *self)
{
    PyObject_GC_UnTrack(self);
    framer_clear(self);
    Py_XDECREF(self->socket);
    Py_XDECREF(self->message);
    pnl_buffer_free(&self->unparsed);
    pnl_object_free(self);
}

static PyMethodDef methods[] = {
    {"send", PNL_METHOD(framer_send), METH_FASTCALL,
     "send($self, opcode, data, fin, callback, /)\n--\n\n"
     "Write a frame, and return what the socket's write() would."},
    {"set_held", PNL_METHOD(framer_set_held), METH_O,
     "set_held($self, held, /)\n--\n\nStop delivering and reading, or go on."},
    {"stop", PNL_METHOD(framer_stop), METH_NOARGS,
     "stop($self, /)\n--\n\nDrop all further input, but for its end."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Framer(socket, head, owner, is_client, max_payload, /)\n--\n\n"
                "Takes over a socket's input, and tells the owner of its WebSocket messages."},
    {Py_tp_new, framer_new},
    {Py_tp_dealloc, framer_dealloc},
    {Py_tp_traverse, framer_traverse},
    {Py_tp_clear, framer_clear},
    {Py_tp_methods, methods},
    PNL_COVERED_BY(pnl_framer, socket),
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.Framer",
    .basicsize = sizeof(pnl_framer),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_websocket_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.Framer);
}
