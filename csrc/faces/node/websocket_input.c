/* A Framer's input: from the wire's buffer straight into each message. */
#include "faces/node/websocket.h"

/* One read can hold 40,000 frames, and the other connections must not wait for them all. */
#define MESSAGES_IN_A_TURN 1024
/* How far a frame's announced length is believed before its bytes have come. */
#define FIRST_ALLOCATION (1024 * 1024)

static pnl_wire *wire_of(const pnl_framer *self)
{
    return self->socket->wire;
}

static void invoke(pnl_framer *self, pnl_action action, PyObject *argument)
{
    pnl_invoke_in_copy(self->loop, self->context, action, (PyObject *)self, argument);
}

static int tell_message(pnl_loop *loop, PyObject *target, PyObject *message)
{
    PyObject *owner = ((pnl_framer *)target)->owner;
    return pnl_discard(PyObject_CallMethodOneArg(owner, loop->state->names._on_message, message));
}

static int tell_control(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_framer *self = (pnl_framer *)target;
    return pnl_discard(PyObject_CallMethod(self->owner, "_on_control", "iy#", self->parser.opcode,
                                           self->control, (Py_ssize_t)self->control_size));
}

static int tell_fault(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_framer *self = (pnl_framer *)target;
    const pnl_ws_fault *fault = self->parser.fault;
    return pnl_discard(PyObject_CallMethod(self->owner, "_on_fault", "sis", fault->message,
                                           fault->close_code, fault->code));
}

static int tell_end(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    return pnl_discard(PyObject_CallMethod(((pnl_framer *)target)->owner, "_on_end", NULL));
}

static void run_out_of_memory(pnl_framer *self)
{
    PyErr_Clear();
    self->stopped = true;
    pnl_wire_fail(wire_of(self), ENOMEM, "read");
}

int pnl_framer_uncork(pnl_framer *self)
{
    pnl_stream *stream = &self->socket->stream;
    bool was_corked = self->corked && stream->writer.corks > 0;
    self->corked = false;
    return was_corked && --stream->writer.corks == 0 ? pnl_writable_proceed(stream) : 0;
}

static int uncork(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    return pnl_framer_uncork((pnl_framer *)target);
}

static size_t choose_capacity(const pnl_ws_parser *parser, size_t needed)
{
    uint64_t believed = Py_MIN(parser->message_size, FIRST_ALLOCATION);
    uint64_t most = parser->fin ? parser->message_size : parser->limit;
    size_t capacity = (size_t)Py_MIN(Py_MAX(2 * needed, believed), most);
    /* Text is copied as it is decoded. glibc keeps free memory up to twice the largest block that
       it has seen, so with an exact fit each large message would fault all its pages in anew. The
       spare half is never touched. */
    return parser->is_text ? 2 * capacity : capacity;
}

/* Where the next `size` bytes of the message go, or NULL. */
static char *make_room(pnl_framer *self, size_t size)
{
    size_t capacity = self->message ? (size_t)PyBytes_GET_SIZE(self->message) : 0;
    if (self->message == NULL || size > capacity - self->filled) {
        capacity = choose_capacity(&self->parser, self->filled + size);
        if (self->message == NULL)
            self->message = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)capacity);
        else
            _PyBytes_Resize(&self->message, (Py_ssize_t)capacity);
    }
    return self->message ? PyBytes_AS_STRING(self->message) + self->filled : NULL;
}

static void finish_message(pnl_framer *self)
{
    PyObject *message = self->message;
    Py_ssize_t size = (Py_ssize_t)self->filled;
    self->message = NULL;
    self->filled = 0;
    if (self->parser.is_text)
        Py_SETREF(message, PyUnicode_DecodeUTF8(PyBytes_AS_STRING(message), size, NULL));
    else
        _PyBytes_Resize(&message, size);
    if (message != NULL) {
        invoke(self, tell_message, message);
        Py_DECREF(message);
    } else if (PyErr_ExceptionMatches(PyExc_UnicodeDecodeError)) {
        PyErr_Clear();
        self->parser.fault = &pnl_ws_bad_text;
    } else {
        run_out_of_memory(self);
    }
}

/* Takes what there is of one frame, and returns how much that was. `ready` is set if that ends a
   message or a control frame. */
static size_t read_frame(pnl_framer *self, const char *data, size_t size, bool *ready)
{
    pnl_ws_parser *parser = &self->parser;
    size_t head = pnl_ws_read_head(parser, data, size);
    if (!parser->in_payload)
        return head;
    size_t part = (size_t)Py_MIN(size - head, parser->remaining);
    if (pnl_ws_is_control(parser->opcode)) {
        pnl_ws_read_payload(parser, self->control + self->control_size, data + head, part);
        self->control_size += part;
    } else {
        char *place = make_room(self, part);
        if (place == NULL) {
            run_out_of_memory(self);
            return size;
        }
        pnl_ws_read_payload(parser, place, data + head, part);
        self->filled += part;
    }
    *ready = parser->fin && !parser->in_payload;
    return head + part;
}

/* With more to come, the replies wait to share a write. */
static void deliver(pnl_framer *self, bool has_more)
{
    if (has_more && !self->corked) {
        self->corked = true;
        self->socket->stream.writer.corks++;
    }
    if (pnl_ws_is_control(self->parser.opcode)) {
        invoke(self, tell_control, NULL);
        self->control_size = 0;
    } else {
        finish_message(self);
    }
}

/* Returns how much of the data is done with. Once the wire has closed, nothing is held back. */
static size_t parse(pnl_framer *self, const char *data, size_t size)
{
    size_t used = 0, delivered = 0;
    while (used < size && !self->stopped && self->loop->halt == NULL &&
           (wire_of(self)->released || (!self->held && delivered < MESSAGES_IN_A_TURN))) {
        bool ready = false;
        used += read_frame(self, data + used, size - used, &ready);
        if (ready) {
            deliver(self, used < size);
            delivered++;
        }
        if (self->parser.fault != NULL && !self->stopped) {
            self->stopped = true;
            invoke(self, tell_fault, NULL);
        }
    }
    if (self->corked)
        invoke(self, uncork, NULL);
    return self->stopped ? size : used;
}

static void parse_leftovers(pnl_framer *self)
{
    pnl_buffer *unparsed = &self->unparsed;
    if (unparsed->size > 0)
        self->unparsed_start += parse(self, unparsed->data + self->unparsed_start,
                                      unparsed->size - self->unparsed_start);
    if (self->unparsed_start == unparsed->size) {
        pnl_buffer_free(unparsed);
        self->unparsed_start = 0;
    }
}

/* The wire is read only when all that came before has been delivered. */
static void settle(pnl_framer *self)
{
    bool caught_up = self->unparsed.size == 0;
    pnl_wire_set_reading(wire_of(self), caught_up && !self->held);
    if (self->held)
        return;
    if (!caught_up || self->loop->halt != NULL) {
        pnl_framer_resume_later(self);
    } else if (wire_of(self)->at_eof && !self->end_told) {
        self->end_told = true;
        invoke(self, tell_end, NULL);
    }
}

static void resume(pnl_deferred *work)
{
    pnl_framer *self = PNL_CONTAINER(work, pnl_framer, resume_work);
    if (self->loop->open && self->owner != NULL) {
        parse_leftovers(self);
        settle(self);
    }
    Py_DECREF(self);
}

void pnl_framer_resume_later(pnl_framer *self)
{
    if (pnl_defer(&self->loop->pending, &self->resume_work, resume))
        Py_INCREF(self);
}

static void on_data(PyObject *target, const char *data, size_t size)
{
    pnl_framer *self = (pnl_framer *)target;
    size_t used = self->unparsed.size == 0 ? parse(self, data, size) : 0;
    if (used < size && pnl_buffer_append(&self->unparsed, data + used, size - used) < 0)
        run_out_of_memory(self);
    settle(self);
}

static void on_end(PyObject *target)
{
    settle((pnl_framer *)target);
}

static void on_closed(PyObject *target)
{
    pnl_framer *self = (pnl_framer *)target;
    if (self->loop->open)
        parse_leftovers(self);
    pnl_buffer_free(&self->unparsed);
    Py_CLEAR(self->message);
    Py_CLEAR(self->owner);
    Py_CLEAR(self->context);
}

const pnl_sink pnl_framer_sink = {.data = on_data, .end = on_end, .closed = on_closed};
