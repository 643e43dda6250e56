/* pipe(). Its listeners are C functions, so between two native streams no Python runs for a chunk,
   and yet they take their turn among the user's listeners as Node's do. */
#include "faces/node/stream.h"

enum { SOURCE_END, SOURCE_CLOSE, SOURCE_DATA, DRAIN, ERROR, CLOSE, FINISH, LISTENER_COUNT };

typedef struct {
    PyObject_HEAD
    pnl_stream *source, *destination;
    PyObject *listeners[LISTENER_COUNT]; /* NULL where not added */
    bool ends, abandons, blocked, connected;
    bool shared; /* the source has had another destination since this one last blocked it alone */
} pipe_link;

static int listen_for(pipe_link *self, int which, pnl_listen_flags flags);

static pnl_stream *emitter_of(const pipe_link *self, int which)
{
    return which <= SOURCE_DATA ? self->source : self->destination;
}

static PyObject *event_of(const pipe_link *self, int which)
{
    const pnl_state *state = self->source->emitter.state;
    PyObject *events[] = {state->names.end,   state->names.close, state->names.data,
                          state->names.drain, state->names.error, state->names.close,
                          state->names.finish};
    return events[which];
}

static Py_ssize_t count_pipes(const pnl_stream *source)
{
    return source->reader.pipes ? PyList_GET_SIZE(source->reader.pipes) : 0;
}

static pipe_link *pipe_at(const pnl_stream *source, Py_ssize_t index)
{
    return (pipe_link *)PyList_GET_ITEM(source->reader.pipes, index);
}

/* The source goes on once its slowest destination has room. */
static int unblock(pipe_link *self)
{
    self->blocked = false;
    for (Py_ssize_t i = 0; i < count_pipes(self->source); i++) {
        if (pipe_at(self->source, i)->blocked)
            return 0;
    }
    return self->source->reader.has_data_listener ? pnl_readable_resume(self->source) : 0;
}

static int block(pipe_link *self)
{
    if (!self->connected)
        return 0;
    self->blocked = true;
    self->shared = self->shared && count_pipes(self->source) > 1;
    if (self->listeners[DRAIN] == NULL && listen_for(self, DRAIN, PNL_APPEND) < 0)
        return -1;
    return pnl_readable_pause(self->source);
}

/* The caller holds `self`. */
static int disconnect(pipe_link *self)
{
    pnl_stream *source = self->source;
    if (!self->connected)
        return 0;
    self->connected = false;
    bool releases = self->blocked || (self->shared && self->listeners[DRAIN] != NULL);
    int status = 0;
    for (Py_ssize_t i = count_pipes(source) - 1; status == 0 && i >= 0; i--) {
        if (pipe_at(source, i) == self)
            status = PyList_SetSlice(source->reader.pipes, i, i + 1, NULL);
    }
    if (status == 0 && count_pipes(source) == 0)
        status = pnl_readable_pause(source);
    for (int which = 0; status == 0 && which < LISTENER_COUNT; which++) {
        PyObject *listener = self->listeners[which];
        self->listeners[which] = NULL;
        if (listener != NULL)
            status = pnl_emitter_remove(emitter_of(self, which), event_of(self, which), listener);
        Py_XDECREF(listener);
    }
    if (status < 0 || (releases && unblock(self) < 0))
        return -1;
    return pnl_notify(self->destination, PNL_NAME(source, unpipe), (PyObject *)source);
}

/* Node leaves the source open and paused for ever; one that nothing else reads is closed here. */
static int lose_destination(pipe_link *self)
{
    pnl_reader *reader = &self->source->reader;
    if (!self->connected)
        return 0;
    if (disconnect(self) < 0)
        return -1;
    if (!self->abandons || reader->has_data_listener || reader->has_readable_listener ||
        reader->end_emitted)
        return 0;
    return pnl_stream_abandon(self->source);
}

static int end_destination(pnl_loop *loop, PyObject *target, PyObject *Py_UNUSED(argument))
{
    pipe_link *self = (pipe_link *)target;
    if (!self->ends)
        return disconnect(self);
    pnl_stream *destination = self->destination;
    if (pnl_discard(PyObject_CallMethodNoArgs((PyObject *)destination, loop->state->names.end)) ==
        0)
        return 0;
    /* It will never finish, so it fails, unless that would hide the error. */
    bool would_hide = destination->quiet_errors || destination->destroyed;
    return would_hide ? -1 : pnl_stream_end_raised(destination, pnl_stream_destroy);
}

/* By the method, which a subclass or a middleware may have replaced. */
static int forward(pipe_link *self, PyObject *chunk)
{
    pnl_stream *destination = self->destination;
    PyObject *has_room =
        PyObject_CallMethodOneArg((PyObject *)destination, PNL_NAME(destination, write), chunk);
    bool full = has_room == Py_False || (has_room == NULL && destination->destroyed);
    if (pnl_discard(has_room) < 0 && pnl_stream_end_raised(destination, pnl_stream_destroy) < 0)
        return -1;
    return full ? block(self) : 0;
}

static int source_closed(pipe_link *self)
{
    pnl_stream *destination = self->destination;
    if (self->source->reader.end_emitted || !self->ends || !pnl_writable_is_open(destination))
        return 0;
    return destination->ops->source_failed(destination, self->source->error);
}

static int destination_failed(pipe_link *self, PyObject *error)
{
    pnl_stream *destination = self->destination;
    if (lose_destination(self) < 0)
        return -1;
    /* Our listener must not make the error count as heard. */
    if (destination->quiet_errors || pnl_listener_count(destination, PNL_NAME(destination, error)))
        return 0;
    return pnl_raise_reason(destination->emitter.state, error);
}

static PyObject *on_event(pipe_link *self, int which, PyObject *argument)
{
    PNL_GUARD(self->source);
    if (pnl_loop_check(self->source->loop) < 0)
        return NULL;
    int status;
    switch (which) {
    case SOURCE_DATA:
        status = forward(self, argument);
        break;
    case SOURCE_END:
        status = end_destination(self->source->loop, (PyObject *)self, NULL);
        break;
    case SOURCE_CLOSE:
        status = source_closed(self);
        break;
    case DRAIN:
        status = unblock(self);
        break;
    case ERROR:
        status = destination_failed(self, argument);
        break;
    default:
        status = lose_destination(self);
    }
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

#define LISTENER(which)                                                                            \
    static PyObject *on_##which(pipe_link *self, PyObject *const *args, Py_ssize_t count)          \
    {                                                                                              \
        return on_event(self, which, count > 0 ? args[0] : Py_None);                               \
    }
#define DEFINITION(which) [which] = {"pipe", PNL_METHOD(on_##which), METH_FASTCALL, NULL},
#define EACH_LISTENER(X)                                                                           \
    X(SOURCE_END) X(SOURCE_CLOSE) X(SOURCE_DATA) X(DRAIN) X(ERROR) X(CLOSE) X(FINISH)

EACH_LISTENER(LISTENER)
static PyMethodDef definitions[] = {EACH_LISTENER(DEFINITION)};

static int listen_for(pipe_link *self, int which, pnl_listen_flags flags)
{
    PyObject *listener = PyCFunction_New(&definitions[which], (PyObject *)self);
    if (listener == NULL)
        return -1;
    Py_XSETREF(self->listeners[which], Py_NewRef(listener));
    int status = pnl_emitter_add(emitter_of(self, which), event_of(self, which), listener, flags);
    Py_DECREF(listener);
    return status;
}

static int connect_pipe(pipe_link *self)
{
    pnl_stream *source = self->source, *destination = self->destination;
    if (source->reader.pipes == NULL && (source->reader.pipes = PyList_New(0)) == NULL)
        return -1;
    if (PyList_Append(source->reader.pipes, (PyObject *)self) < 0)
        return -1;
    self->connected = true;
    if (count_pipes(source) > 1)
        self->shared = pipe_at(source, 0)->shared = true;
    if (destination->close_emitted)
        return lose_destination(self);
    int status = source->reader.end_emitted ? pnl_tick(source->loop, end_destination, self, NULL)
                                            : listen_for(self, SOURCE_END, PNL_APPEND);
    if (status < 0 || listen_for(self, SOURCE_DATA, PNL_APPEND) < 0 ||
        listen_for(self, ERROR, PNL_PREPEND) < 0 || listen_for(self, CLOSE, PNL_APPEND) < 0 ||
        listen_for(self, FINISH, PNL_APPEND) < 0 ||
        pnl_notify(destination, PNL_NAME(source, pipe), (PyObject *)source) < 0)
        return -1;
    if (destination->ops->source_failed != NULL &&
        (source->close_emitted ? source_closed(self) : listen_for(self, SOURCE_CLOSE, PNL_APPEND)))
        return -1;
    if (destination->writer.needs_drain && pnl_writable_is_open(destination))
        return block(self);
    return source->reader.flow == PNL_FLOWING ? 0 : pnl_readable_resume(source);
}

static int add_pipe(pnl_stream *source, pnl_stream *destination, bool end, bool abandons)
{
    pipe_link *self = (pipe_link *)PyType_GenericAlloc(source->emitter.state->types.Pipe, 0);
    if (self == NULL)
        return -1;
    self->source = (pnl_stream *)Py_NewRef(source);
    self->destination = (pnl_stream *)Py_NewRef(destination);
    self->ends = end && !destination->writer.outlives_pipes;
    self->abandons = abandons;
    int status = connect_pipe(self);
    Py_DECREF(self);
    return status;
}

int pnl_stream_pipe(pnl_stream *source, pnl_stream *destination, bool end)
{
    return add_pipe(source, destination, end, true);
}

int pnl_stream_feed(pnl_stream *source, pnl_stream *destination)
{
    return add_pipe(source, destination, false, false);
}

int pnl_stream_unpipe(pnl_stream *source, pnl_stream *destination)
{
    if (count_pipes(source) == 0)
        return 0;
    PyObject *pipes = PyList_AsTuple(source->reader.pipes);
    int status = pipes ? 0 : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(pipes); i++) {
        pipe_link *self = (pipe_link *)PyTuple_GET_ITEM(pipes, i);
        if (destination == NULL || self->destination == destination)
            status = disconnect(self);
    }
    Py_XDECREF(pipes);
    return status;
}

pnl_stream *pnl_stream_sole_destination(pnl_stream *source)
{
    if (count_pipes(source) != 1 || source->reader.has_readable_listener ||
        source->reader.decoder != NULL || pnl_listener_count(source, PNL_NAME(source, data)) != 1)
        return NULL;
    pnl_stream *destination = pipe_at(source, 0)->destination;
    return destination->ops->transform || pnl_stream_is_users(destination) ? NULL : destination;
}

static int pipe_traverse(pipe_link *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->source);
    Py_VISIT(self->destination);
    for (int which = 0; which < LISTENER_COUNT; which++)
        Py_VISIT(self->listeners[which]);
    return 0;
}

static int pipe_clear(pipe_link *self)
{
    for (int which = 0; which < LISTENER_COUNT; which++)
        Py_CLEAR(self->listeners[which]);
    Py_CLEAR(self->source);
    Py_CLEAR(self->destination);
    return 0;
}

static PyType_Slot slots[] = {
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, pipe_traverse},
    {Py_tp_clear, pipe_clear},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.Pipe",
    .basicsize = sizeof(pipe_link),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_pipe_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.Pipe);
}
