/* process.stdout and stderr. A write is done before write() returns, so that it is in order with
   print() and safe from any exit. Only a full pipe or socket makes it wait for the loop. */
#include "faces/node/stdio.h"

#include <unistd.h>

typedef pnl_stdio_output output;

static const char *const current_names[] = {NULL, "stdout", "stderr"};
static const char *const original_names[] = {NULL, "__stdout__", "__stderr__"};

/* Python leaves None where it found the descriptor closed, whose number may now be another's. */
static bool is_diverted(const output *self)
{
    PyObject *file = PySys_GetObject(current_names[self->stdio.descriptor]);
    return !pnl_given(file) || file != PySys_GetObject(original_names[self->stdio.descriptor]);
}

static int flush_file(output *self, int descriptor)
{
    PyObject *file = Py_XNewRef(PySys_GetObject(original_names[descriptor]));
    int status =
        pnl_given(file) ? pnl_discard(PyObject_CallMethodNoArgs(file, PNL_NAME(self, flush))) : 0;
    Py_XDECREF(file);
    return status;
}

static int send_earlier_output(output *self)
{
    bool to_stdout = self->stdio.descriptor == STDOUT_FILENO;
    if ((to_stdout || self->shares_file) &&
        (flush_file(self, STDOUT_FILENO) < 0 || pnl_stdio_catch_up() < 0))
        return -1;
    return !to_stdout || self->shares_file ? flush_file(self, STDERR_FILENO) : 0;
}

/* A pipe listens for errors only to let go of its source. */
static bool user_hears_errors(pnl_stream *stream)
{
    PyObject *listeners = pnl_listeners_named(stream, PNL_NAME(stream, error));
    for (Py_ssize_t i = 0; listeners != NULL && i < PyList_GET_SIZE(listeners); i++) {
        PyObject *listener = PyList_GET_ITEM(listeners, i);
        PyObject *owner = PyCFunction_Check(listener) ? PyCFunction_GET_SELF(listener) : NULL;
        if (owner == NULL || !Py_IS_TYPE(owner, stream->emitter.state->types.Pipe))
            return true;
    }
    return false;
}

/* An error that nobody could hear of is acted on now: a loop of writes, or one last write before
   the exit, never reaches the tick that would emit it. */
static int fail_write(pnl_stream *stream, PyObject *error)
{
    bool quits =
        PyErr_GivenExceptionMatches(error, PyExc_BrokenPipeError) && !user_hears_errors(stream);
    bool raises = stream->writer.in_call && stream->writer.callbacks == NULL &&
                  pnl_listener_count(stream, PNL_NAME(stream, error)) == 0;
    if (!quits && !raises)
        return pnl_writable_written(stream, error);
    stream->error_emitted = true;
    if (pnl_writable_written(stream, error) < 0 || pnl_stream_destroy(stream, error) < 0)
        return -1;
    return quits ? pnl_discard(PyObject_CallMethod((PyObject *)stream, "_reader_left", NULL))
                 : pnl_raise(Py_NewRef(error));
}

static int end_write(output *self)
{
    pnl_stream *stream = &self->stdio.stream;
    stream->writer.high_water_mark = PNL_HIGH_WATER_MARK;
    if (self->failure == 0)
        return pnl_writable_written(stream, NULL);
    pnl_raise(pnl_stdio_error(&self->stdio, self->failure));
    return pnl_stream_end_raised(stream, fail_write);
}

/* Ctrl-C cuts the write short, but the stream must go on working for the "exit" listeners. */
static int end_write_raised(output *self)
{
    pnl_stdio_release(self);
    PyObject *error = PyErr_GetRaisedException();
    if (pnl_is_exit(error)) {
        if (pnl_writable_written(&self->stdio.stream, NULL) == 0)
            return pnl_raise(error);
        Py_DECREF(error);
        return -1;
    }
    PyObject *number =
        PyObject_TypeCheck(error, (PyTypeObject *)PyExc_OSError) ? pnl_errno_of(error) : NULL;
    int overflow;
    long code = number && PyLong_Check(number) ? PyLong_AsLongAndOverflow(number, &overflow) : 0;
    self->failure = code > 0 && code < SHRT_MAX ? (int)code : 0;
    int status = self->failure ? end_write(self) : fail_write(&self->stdio.stream, error);
    Py_DECREF(error);
    return status;
}

static PyObject *join(PyObject *const *chunks, Py_ssize_t count)
{
    if (count == 1)
        return pnl_chunk_encode(chunks[0], NULL);
    PyObject *nothing = PyBytes_FromStringAndSize(NULL, 0);
    PyObject *parts = nothing ? pnl_tuple_from(chunks, count) : NULL;
    PyObject *joined = parts ? PyObject_CallMethod(nothing, "join", "(O)", parts) : NULL;
    Py_XDECREF(parts);
    Py_XDECREF(nothing);
    return joined;
}

static int send_chunk(output *self, PyObject *chunk)
{
    if (is_diverted(self)) {
        self->failure = 0;
        self->stdio.transferred += (size_t)PyBytes_GET_SIZE(chunk);
        return pnl_discard(PyObject_CallMethod((PyObject *)self, "_divert", "(O)", chunk));
    }
    bool may_hold = pnl_given(self->raw_file) && !self->exiting && self->stdio.stream.loop->turning;
    if (send_earlier_output(self) < 0 || pnl_stdio_send(self, chunk, may_hold) < 0)
        return -1;
    return self->chunk ? pnl_stdio_wait(&self->stdio, self->stdio.descriptor, POLLOUT) : 0;
}

static int write_chunks(pnl_stream *stream, PyObject *const *chunks, Py_ssize_t count)
{
    output *self = (output *)stream;
    PyObject *chunk = join(chunks, count);
    int status = chunk ? send_chunk(self, chunk) : -1;
    Py_XDECREF(chunk);
    if (status < 0)
        return end_write_raised(self);
    if (self->chunk == NULL)
        return end_write(self);
    stream->writer.high_water_mark = 0; /* however little is held, write() must ask for a pause */
    return 0;
}

static bool awaits_room(const output *self)
{
    return self->stdio.stream.writer.writing && !self->stdio.stream.writer.in_call;
}

/* Blocks until the write in flight is done. Its callback and "drain" wait for a tick. */
static int finish_write_now(output *self)
{
    pnl_writer *writer = &self->stdio.stream.writer;
    if (awaits_room(self) && pnl_stdio_catch_up() < 0)
        return -1;
    if (!awaits_room(self)) /* a signal handler may have come first */
        return 0;
    pnl_stdio_stop_waiting(&self->stdio);
    writer->in_call = true;
    int status = end_write(self);
    writer->in_call = false;
    return status;
}

/* Nothing queues up: a writer that ignores back-pressure is made to wait, as print() is, and what
   is written between a failure and its "error" event is dropped. */
static int admit(pnl_stream *stream, PyObject *chunk, bool Py_UNUSED(last))
{
    if (chunk == NULL)
        return 0;
    return finish_write_now((output *)stream) < 0 ? -1 : stream->error != NULL;
}

static int go_on_writing(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    output *self = (output *)target;
    pnl_stdio_send_more(self);
    return self->chunk == NULL && awaits_room(self) ? end_write(self) : 0;
}

static void on_ready(pnl_stdio *stdio)
{
    output *self = (output *)stdio;
    pnl_loop *loop = stdio->stream.loop;
    if (loop->open)
        pnl_invoke_in_copy(loop, stdio->context, go_on_writing, (PyObject *)self, NULL);
    else if (self->chunk != NULL && pnl_stdio_catch_up() < 0)
        PyErr_WriteUnraisable((PyObject *)self);
    if (!awaits_room(self))
        pnl_stdio_stop_waiting(stdio);
}

/* The descriptor stays open, so after "close" the stream is as good as new, as in Node. */
static int revive(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_stream *stream = (pnl_stream *)target;
    pnl_writer *writer = &stream->writer;
    if (!stream->close_emitted)
        return pnl_tick(loop, revive, stream, NULL);
    stream->destroyed = stream->destroyed_by_user = stream->closed = false;
    stream->error_emitted = stream->close_emitted = false;
    writer->ending = writer->ended = writer->final_called = false;
    writer->prefinished = writer->finished = writer->needs_drain = false;
    writer->corks = 0;
    Py_CLEAR(stream->error);
    return 0;
}

static int destroy(pnl_stream *stream, PyObject *error)
{
    if (finish_write_now((output *)stream) < 0 || pnl_stream_destroyed(stream, error) < 0)
        return -1;
    return pnl_tick(stream->loop, revive, stream, NULL);
}

static const pnl_stream_ops ops = {.write = write_chunks, .admit = admit, .destroy = destroy};

static bool has_own_write(pnl_stream *stream)
{
    PyObject *method = PyObject_GetAttr((PyObject *)stream, PNL_NAME(stream, write));
    bool own =
        method && PyCFunction_Check(method) && PyCFunction_GET_SELF(method) == (PyObject *)stream;
    Py_XDECREF(method);
    return own;
}

int pnl_stdio_may_bypass(pnl_stream *stream)
{
    output *self = (output *)stream;
    if (stream->ops != &ops || !pnl_writable_is_open(stream) || stream->writer.length > 0 ||
        stream->writer.corks > 0 || pnl_stdio_is_behind() || is_diverted(self))
        return 0;
    if (has_own_write(stream) && send_earlier_output(self) == 0)
        return 1;
    if (PyErr_Occurred() && pnl_is_exit(PyErr_Occurred()))
        return -1;
    PyErr_Clear(); /* write() will meet the same error, and report it */
    return 0;
}

static PyObject *output_prepare_exit(output *self, PyObject *patient)
{
    pnl_stream *stream = &self->stdio.stream;
    if (pnl_stream_check(stream) < 0)
        return NULL;
    if (patient != Py_True)
        pnl_stdio_release(self);
    self->exiting = true;
    stream->writer.corks = 0;
    int status = finish_write_now(self) < 0 ? -1 : pnl_writable_proceed(stream);
    self->exiting = false;
    if (status < 0)
        return NULL;
    if (stream->error == NULL || stream->error_emitted || stream->destroyed_by_user ||
        user_hears_errors(stream))
        Py_RETURN_NONE;
    stream->error_emitted = true;
    pnl_raise_reason(stream->loop->state, stream->error);
    return NULL;
}

static PyObject *output_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    int descriptor, shares_file;
    PyObject *raw_file;
    if (!PyArg_ParseTuple(args, "iOp", &descriptor, &raw_file, &shares_file))
        return NULL;
    if (descriptor != STDOUT_FILENO && descriptor != STDERR_FILENO) {
        PyErr_SetString(PyExc_ValueError, "the descriptor must be 1 or 2");
        return NULL;
    }
    output *self = pnl_stdio_new(type, &ops, PNL_WRITABLE, descriptor);
    if (self == NULL)
        return NULL;
    self->stdio.ready = on_ready;
    self->stdio.stream.writer.batches = self->stdio.stream.writer.outlives_pipes = true;
    self->raw_file = Py_NewRef(raw_file);
    self->shares_file = shares_file;
    return (PyObject *)self;
}

static int output_traverse(output *self, visitproc visit, void *arg)
{
    Py_VISIT(self->raw_file);
    return pnl_stdio_traverse(&self->stdio, visit, arg);
}

static int output_clear(output *self)
{
    Py_CLEAR(self->raw_file);
    return pnl_stdio_clear(&self->stdio);
}

static PyMethodDef methods[] = {
    {"_prepare_exit", PNL_METHOD(output_prepare_exit), METH_O,
     "_prepare_exit($self, patient, /)\n--\n\n"
     "Send what is corked, and if patient what is held. Raises an error that nobody has heard of."},
    {0},
};

static PyMemberDef members[] = {
    {"fd", T_INT, offsetof(pnl_stdio, descriptor), READONLY, "The descriptor: 1 or 2."},
    {"bytes_written", T_ULONGLONG, offsetof(pnl_stdio, transferred), READONLY,
     "How much has been written."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Output(descriptor, raw_file, shares_file, /)\n--\n\n"
                "The base of process.stdout, which adds _divert(chunk) and _reader_left()."},
    {Py_tp_new, output_new},
    {Py_tp_init, pnl_stdio_init},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, output_traverse},
    {Py_tp_clear, output_clear},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.Output",
    .basicsize = sizeof(output),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_stdio_output_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, state->types.Writable, &state->types.Output);
}
