/* process.stdin. It reads once a turn, and only while something consumes it: input that it has not
   been asked for is left to input() and to other processes. */
#include "base/platform.h"
#include "core/job.h"
#include "faces/node/stdio.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_SPLICE (1024 * 1024)

typedef struct {
    pnl_stdio stdio;
    pnl_deferred visit;
    bool asked; /* by a call of read(), which counts even while it is paused */
    bool in_pool, splices, referenced;
    bool recovered; /* what sys.stdin had read ahead */
} input;

typedef struct {
    pnl_job job;
    PyObject *buffer;
    ssize_t count;
    int failure;
} file_read;

static bool has_consumer(const pnl_stream *stream)
{
    return stream->reader.flow == PNL_FLOWING || stream->reader.has_readable_listener;
}

static Py_ssize_t chunk_size(pnl_stream *stream)
{
    return pnl_stream_sole_destination(stream) ? PNL_READ_BUFFER_SIZE : PNL_HIGH_WATER_MARK;
}

static int push(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *chunk)
{
    input *self = (input *)target;
    Py_ssize_t size = PyBytes_GET_SIZE(chunk);
    self->in_pool = false;
    if (self->stdio.stream.destroyed)
        return 0;
    pnl_stdio_count(&self->stdio, (size_t)size);
    return pnl_readable_push(&self->stdio.stream, size ? chunk : NULL) < 0 ? -1 : 0;
}

/* Takes the reference to `chunk`; NULL stands for the exception that is set. */
static int deliver(input *self, PyObject *chunk)
{
    if (chunk == NULL)
        return pnl_stream_end_raised(&self->stdio.stream, pnl_stream_fail);
    int status = push(NULL, (PyObject *)self, chunk);
    Py_DECREF(chunk);
    return status;
}

static bool read_in_pool(pnl_job *job)
{
    file_read *self = (file_read *)job;
    do
        self->count = read(STDIN_FILENO, PyBytes_AS_STRING(self->buffer),
                           (size_t)PyBytes_GET_SIZE(self->buffer));
    while (self->count < 0 && errno == EINTR);
    self->failure = errno;
    return false;
}

static PyObject *result_of_read(pnl_job *job)
{
    file_read *self = (file_read *)job;
    if (self->count >= 0)
        return _PyBytes_Resize(&self->buffer, self->count) < 0 ? NULL : Py_NewRef(self->buffer);
    pnl_raise(pnl_stdio_error((pnl_stdio *)job->completion.target, self->failure));
    return NULL;
}

static void release_read(pnl_job *job)
{
    Py_XDECREF(((file_read *)job)->buffer);
}

static int read_failed(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *error)
{
    return pnl_stream_fail((pnl_stream *)target, error);
}

/* Takes the reference to `buffer`. */
static int submit_read(input *self, PyObject *buffer)
{
    static const pnl_job_kind kind = {
        .name = "stdin",
        .lane = PNL_LANE_FILE,
        .at_exit = PNL_EXIT_ABANDON,
        .step = read_in_pool,
        .result = result_of_read,
        .release = release_read,
    };
    file_read *read = pnl_job_new(self->stdio.stream.loop, &kind, sizeof(*read));
    if (read == NULL) {
        Py_DECREF(buffer);
        return -1;
    }
    read->buffer = buffer;
    if (pnl_completion_init_native(&read->job.completion, self, push, read_failed) < 0) {
        pnl_job_free(&read->job);
        return -1;
    }
    self->in_pool = true;
    return pnl_job_submit(&read->job);
}

/* What is cached is read here. The pool reads the rest, and confirms the end. */
static int read_file(input *self)
{
    PyObject *buffer = PyBytes_FromStringAndSize(NULL, chunk_size(&self->stdio.stream));
    if (buffer == NULL)
        return deliver(self, NULL);
    ssize_t count =
        pnl_read_now(STDIN_FILENO, PyBytes_AS_STRING(buffer), (size_t)PyBytes_GET_SIZE(buffer));
    if (count <= 0)
        return submit_read(self, buffer) < 0 ? deliver(self, NULL) : 0;
    return deliver(self, _PyBytes_Resize(&buffer, count) < 0 ? NULL : buffer);
}

static int wait_for(input *self, int descriptor, short event)
{
    if (!has_consumer(&self->stdio.stream))
        return 0;
    if (pnl_stdio_wait(&self->stdio, descriptor, event) < 0)
        return deliver(self, NULL);
    pnl_stdio_set_referenced(&self->stdio, self->referenced);
    return 0;
}

/* Terminals, named pipes and older kernels refuse the flag, and are polled instead. */
static int read_pollable(input *self)
{
    char *buffer = self->stdio.stream.loop->read_buffer;
    Py_ssize_t size = chunk_size(&self->stdio.stream);
    ssize_t count = pnl_read_now(STDIN_FILENO, buffer, (size_t)size);
    if (count < 0 && (errno == EOPNOTSUPP || errno == EAGAIN)) {
        if (!pnl_stdio_is_ready(STDIN_FILENO, POLLIN))
            return wait_for(self, STDIN_FILENO, POLLIN);
        count = read(STDIN_FILENO, buffer, (size_t)size);
    }
    if (count >= 0)
        return deliver(self, PyBytes_FromStringAndSize(buffer, count));
    if (errno == EAGAIN || errno == EINTR)
        return 0;
    pnl_raise(pnl_stdio_error(&self->stdio, errno));
    return deliver(self, NULL);
}

/* From pipe to pipe the kernel moves pages, and copies nothing. The end, and any error, are left
   for an ordinary read and write to find. */
static int splice_to(input *self, pnl_stdio *destination)
{
    ssize_t count = pnl_splice_now(STDIN_FILENO, destination->descriptor, LARGEST_SPLICE);
    if (count > 0) {
        self->stdio.stream.reader.did_read = true;
        pnl_stdio_count(&self->stdio, (size_t)count);
        pnl_stdio_count(destination, (size_t)count);
        return 0;
    }
    if (count < 0 && errno == EAGAIN)
        return pnl_stdio_is_ready(STDIN_FILENO, POLLIN)
                   ? wait_for(self, destination->descriptor, POLLOUT)
                   : wait_for(self, STDIN_FILENO, POLLIN);
    self->splices = false;
    return read_pollable(self);
}

static int read_or_splice(input *self)
{
    pnl_stream *stream = &self->stdio.stream;
    bool direct = self->splices && stream->reader.flow == PNL_FLOWING && stream->reader.length == 0;
    pnl_stream *destination = direct ? pnl_stream_sole_destination(stream) : NULL;
    if (destination == NULL)
        return read_pollable(self);
    Py_INCREF(destination);
    int status = pnl_stdio_may_bypass(destination);
    if (status > 0 && S_ISFIFO(((pnl_stdio *)destination)->mode))
        status = splice_to(self, (pnl_stdio *)destination);
    else if (status >= 0)
        status = read_pollable(self);
    Py_DECREF(destination);
    return status;
}

/* Gives None if there is nothing, and an empty chunk if there is no stdin at all. */
static PyObject *recover(input *self)
{
    self->recovered = true;
    PyObject *chunk = PyObject_CallMethod((PyObject *)self, "_take_read_ahead", NULL);
    if (pnl_given(chunk))
        Py_SETREF(chunk, pnl_chunk_encode(chunk, NULL));
    return chunk;
}

static int take_input(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    input *self = (input *)target;
    if (!self->recovered) {
        PyObject *chunk = recover(self);
        if (chunk != Py_None)
            return deliver(self, chunk);
        Py_DECREF(chunk);
    }
    bool is_file = S_ISREG(self->stdio.mode) || S_ISBLK(self->stdio.mode);
    return is_file ? read_file(self) : read_or_splice(self);
}

static bool read_is_due(const input *self)
{
    const pnl_stream *stream = &self->stdio.stream;
    return stream->loop->open && stream->reader.fetching && !stream->destroyed && !self->in_pool;
}

static void visit_later(input *self);

static void visit(pnl_stdio *stdio)
{
    input *self = (input *)stdio;
    pnl_stream *stream = &stdio->stream;
    bool wanted = self->asked || has_consumer(stream);
    self->asked = false;
    if (wanted && read_is_due(self))
        pnl_invoke_in_copy(stream->loop, stdio->context, take_input, (PyObject *)self, NULL);
    if (read_is_due(self) && !self->asked && !has_consumer(stream))
        stream->reader.fetching = false; /* withdrawn, so that the next consumer asks again */
    if (!read_is_due(self))
        pnl_stdio_stop_waiting(stdio);
    else if (stdio->watch == NULL)
        visit_later(self);
}

static void run_visit(pnl_deferred *work)
{
    input *self = PNL_CONTAINER(work, input, visit);
    visit(&self->stdio);
    Py_DECREF(self);
}

static void visit_later(input *self)
{
    pnl_loop *loop = self->stdio.stream.loop;
    if (loop->open && pnl_defer(&loop->polled, &self->visit, run_visit))
        Py_INCREF(self);
}

static int start_read(pnl_stream *stream, Py_ssize_t Py_UNUSED(size))
{
    input *self = (input *)stream;
    self->asked = !stream->reader.fill_queued && !stream->reader.resume_queued;
    if (self->stdio.watch == NULL)
        visit_later(self);
    return 0;
}

static int destroy(pnl_stream *stream, PyObject *error)
{
    pnl_stdio_stop_waiting((pnl_stdio *)stream);
    return pnl_stream_destroyed(stream, error);
}

static const pnl_stream_ops ops = {.read = start_read, .destroy = destroy};

static int listeners_changed(pnl_emitter *emitter, PyObject *event, bool added)
{
    input *self = (input *)emitter;
    if (pnl_readable_listeners_changed(emitter, event, added) < 0)
        return -1;
    if (!pnl_is_name(event, PNL_NAME(self, data)) && !pnl_is_name(event, PNL_NAME(self, readable)))
        return 0;
    if (added)
        return pnl_stdio_note_caller(&self->stdio);
    if (self->stdio.watch != NULL)
        visit_later(self);
    return 0;
}

static PyObject *input_paused(input *self, PyObject *Py_UNUSED(ignored))
{
    PNL_GUARD(self);
    if (pnl_stream_check(&self->stdio.stream) < 0)
        return NULL;
    self->asked = false;
    if (self->stdio.watch != NULL)
        visit_later(self);
    Py_RETURN_NONE;
}

static PyObject *change_reference(input *self, bool referenced)
{
    if (pnl_stream_check(&self->stdio.stream) < 0)
        return NULL;
    self->referenced = referenced;
    pnl_stdio_set_referenced(&self->stdio, referenced);
    return Py_NewRef(self);
}

static PyObject *input_ref(input *self, PyObject *Py_UNUSED(ignored))
{
    return change_reference(self, true);
}

static PyObject *input_unref(input *self, PyObject *Py_UNUSED(ignored))
{
    return change_reference(self, false);
}

static PyObject *input_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kw))
{
    static PyMethodDef on_pause = {"paused", PNL_METHOD(input_paused), METH_NOARGS, NULL};
    input *self = pnl_stdio_new(type, &ops, PNL_READABLE, STDIN_FILENO);
    if (self == NULL)
        return NULL;
    self->stdio.stream.emitter.listeners_changed = listeners_changed;
    self->stdio.ready = visit;
    self->splices = S_ISFIFO(self->stdio.mode);
    self->referenced = true;
    PyObject *listener = PyCFunction_New(&on_pause, (PyObject *)self);
    if (listener == NULL || pnl_emitter_add(self, PNL_NAME(self, pause), listener, PNL_APPEND) < 0)
        Py_CLEAR(self);
    Py_XDECREF(listener);
    return (PyObject *)self;
}

static PyMethodDef methods[] = {
    {"ref", PNL_METHOD(input_ref), METH_NOARGS,
     "ref($self, /)\n--\n\nKeep the loop alive while it is being read. Returns self."},
    {"unref", PNL_METHOD(input_unref), METH_NOARGS,
     "unref($self, /)\n--\n\nLet the loop end while it waits for input. Returns self."},
    {0},
};

static PyMemberDef members[] = {
    {"fd", T_INT, offsetof(pnl_stdio, descriptor), READONLY, "The descriptor: 0."},
    {"bytes_read", T_ULONGLONG, offsetof(pnl_stdio, transferred), READONLY,
     "How much has been read."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Input()\n--\n\nThe base of process.stdin, which adds _take_read_ahead()."},
    {Py_tp_new, input_new},
    {Py_tp_init, pnl_stdio_init},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, pnl_stdio_traverse},
    {Py_tp_clear, pnl_stdio_clear},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.Input",
    .basicsize = sizeof(input),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_stdio_input_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, state->types.Readable, &state->types.Input);
}
