/* `async for` over a readable, in three objects. The watch is what the stream's listeners hold. The
   iterator is held only by its user, since dropping it is all that `async for` does on `break`. A
   step is one __anext__(). */
#include "base/import.h"
#include "base/step.h"
#include "faces/node/stream.h"

typedef struct {
    PyObject_HEAD
    pnl_loop *loop;
    pnl_stream *stream; /* NULL once the iteration has left it */
    PyObject *on_change, *on_error;
    PyObject *error; /* the first that was emitted */
    pnl_promise *change;
    bool abandons;
} watch;

typedef struct {
    PyObject_HEAD
    watch *watch;
} iterator;

typedef struct {
    pnl_step base; /* it waits for watch->change */
    iterator *owner;
} step;

static int wake(watch *self)
{
    pnl_promise *change = self->change;
    if (change == NULL)
        return 0;
    if (pnl_loop_check(change->loop) < 0)
        return -1;
    self->change = NULL;
    int status = pnl_promise_fulfill(change, Py_None);
    Py_DECREF(change);
    return status;
}

static PyObject *on_change(watch *self, PyObject *const *Py_UNUSED(args), Py_ssize_t Py_UNUSED(n))
{
    PNL_GUARD(self);
    return wake(self) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *on_error(watch *self, PyObject *const *args, Py_ssize_t count)
{
    PNL_GUARD(self);
    if (self->error == NULL && self->stream != NULL)
        self->error = Py_NewRef(count > 0 ? args[0] : Py_None);
    return on_change(self, args, count);
}

static int start_watching(watch *self)
{
    static PyMethodDef definitions[] = {{"iterate", PNL_METHOD(on_change), METH_FASTCALL, NULL},
                                        {"iterate", PNL_METHOD(on_error), METH_FASTCALL, NULL}};
    pnl_stream *stream = self->stream;
    if (!(self->on_change = PyCFunction_New(&definitions[0], (PyObject *)self)) ||
        !(self->on_error = PyCFunction_New(&definitions[1], (PyObject *)self)))
        return -1;
    PyObject *events[] = {PNL_NAME(stream, readable), PNL_NAME(stream, end),
                          PNL_NAME(stream, close)};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(events); i++) {
        if (pnl_emitter_add(stream, events[i], self->on_change, PNL_APPEND) < 0)
            return -1;
    }
    return pnl_emitter_add(stream, PNL_NAME(stream, error), self->on_error, PNL_APPEND);
}

/* A stream that was read to its end may still be written to. */
static int let_go(watch *self, pnl_stream *stream)
{
    /* First, since a "readable" listener would hold up a stream that discards the rest. */
    if (pnl_emitter_remove(stream, PNL_NAME(stream, readable), self->on_change) < 0 ||
        (self->abandons && !stream->reader.end_emitted &&
         pnl_discard(PyObject_CallMethodNoArgs((PyObject *)stream, PNL_NAME(stream, _abandon))) <
             0))
        return -1;
    /* The error listener stays on a destroyed stream, whose last error must not be uncaught. */
    if (stream->destroyed)
        return 0;
    if (pnl_emitter_remove(stream, PNL_NAME(stream, end), self->on_change) < 0 ||
        pnl_emitter_remove(stream, PNL_NAME(stream, close), self->on_change) < 0)
        return -1;
    return pnl_emitter_remove(stream, PNL_NAME(stream, error), self->on_error);
}

static int leave(watch *self)
{
    pnl_stream *stream = self->stream;
    if (stream == NULL)
        return 0;
    if (pnl_loop_check(stream->loop) < 0)
        return -1;
    self->stream = NULL;
    int status = let_go(self, stream);
    Py_CLEAR(self->on_change);
    Py_CLEAR(self->on_error);
    Py_CLEAR(self->error);
    Py_DECREF(stream);
    return status < 0 ? -1 : wake(self);
}

/* NULL while there may be more; then a new reference to the error, or to None. A stream that closes
   itself is waited for, so that its resource is free when the loop ends. */
static PyObject *outcome_of(const watch *self)
{
    const pnl_stream *stream = self->stream;
    bool awaits_close = stream->auto_destroy && stream->emit_close && !stream->writer.exists;
    if (stream->reader.end_emitted && !awaits_close)
        return Py_NewRef(Py_None);
    if (self->error != NULL || (stream->error && (stream->closed || stream->error_emitted)))
        return Py_NewRef(self->error ? self->error : stream->error);
    if (!stream->closed)
        return NULL;
    if (stream->reader.at_eof && stream->reader.length == 0)
        return Py_NewRef(Py_None);
    return pnl_call_python("pynodeloop.stream._finished", "premature_close", "()");
}

/* 1 with a chunk, 0 to wait, or -1 with an exception set, which at the end is StopAsyncIteration.
 */
static int take(watch *self, PyObject **chunk)
{
    pnl_stream *stream = (pnl_stream *)Py_XNewRef(self->stream);
    if (stream == NULL) {
        PyErr_SetNone(PyExc_StopAsyncIteration);
        return -1;
    }
    pnl_state *state = stream->emitter.state;
    *chunk = pnl_loop_check(stream->loop) < 0 ? NULL
             : stream->destroyed              ? Py_NewRef(Py_None)
                                              : pnl_readable_read(stream, -1);
    Py_DECREF(stream);
    if (*chunk == NULL)
        pnl_wrap_stray_stop();
    if (*chunk != Py_None)
        return *chunk ? 1 : -1;
    Py_CLEAR(*chunk);
    PyObject *outcome = self->stream ? outcome_of(self) : Py_NewRef(Py_None);
    if (outcome == NULL)
        return PyErr_Occurred() ? -1 : 0;
    if (leave(self) == 0) {
        if (outcome == Py_None) {
            PyErr_SetNone(PyExc_StopAsyncIteration);
        } else {
            pnl_raise_reason(state, outcome);
            pnl_wrap_stray_stop();
        }
    }
    Py_DECREF(outcome);
    return -1;
}

static PyObject *await_change(watch *self)
{
    pnl_promise *change = (pnl_promise *)Py_XNewRef(self->change);
    if (change == NULL) {
        if ((change = pnl_promise_new(self->stream->loop)) == NULL)
            return NULL;
        Py_XSETREF(self->change, (pnl_promise *)Py_NewRef(change));
    }
    /* On 3.11 either allocation can run a finaliser that leaves the loop, and drops the promise. */
    PyObject *waiter = self->stream || wake(self) == 0 ? pnl_promise_await(change) : NULL;
    Py_DECREF(change);
    return waiter;
}

static PySendResult step_send(step *self, PyObject *Py_UNUSED(value), PyObject **result)
{
    for (;;) {
        if (self->base.waiting != NULL) {
            PySendResult status = PyIter_Send(self->base.waiting, Py_None, result);
            if (status != PYGEN_RETURN)
                return status;
            Py_DECREF(*result);
            Py_CLEAR(self->base.waiting);
        }
        *result = NULL;
        int taken = take(self->owner->watch, result);
        if (taken > 0)
            return PYGEN_RETURN;
        PyObject *waiter = taken == 0 ? await_change(self->owner->watch) : NULL;
        if (waiter == NULL)
            return PYGEN_ERROR;
        Py_XSETREF(self->base.waiting, waiter);
    }
}

static PyObject *step_next(step *self)
{
    PyObject *result;
    PySendResult status = step_send(self, Py_None, &result);
    return pnl_yield_or_stop(status, result);
}

static PyObject *iterator_anext(iterator *self)
{
    pnl_state *state = PyType_GetModuleState(Py_TYPE(self));
    step *next = state ? (step *)PyType_GenericAlloc(state->types.IterationStep, 0) : NULL;
    if (next != NULL)
        next->owner = (iterator *)Py_NewRef(self);
    return (PyObject *)next;
}

static PyObject *iterator_aclose(iterator *self, PyObject *Py_UNUSED(ignored))
{
    pnl_state *state = PyType_GetModuleState(Py_TYPE(self));
    pnl_loop *loop = state && leave(self->watch) == 0 ? pnl_loop_current(state) : NULL;
    return loop ? (PyObject *)pnl_promise_from(loop, Py_None) : NULL;
}

static PyObject *leave_now(watch *self, PyObject *Py_UNUSED(ignored))
{
    PNL_GUARD(self);
    return leave(self) < 0 ? NULL : Py_NewRef(Py_None);
}

/* The collector may drop an iterator on any thread. */
static void iterator_finalize(iterator *self)
{
    PNL_GUARD(self);
    static PyMethodDef definition = {"leave", PNL_METHOD(leave_now), METH_NOARGS, NULL};
    pnl_stream *stream = self->watch ? self->watch->stream : NULL;
    if (stream == NULL || !stream->loop->open || pnl_loop_inherited(stream->loop) ||
        Py_IsFinalizing())
        return;
    PyObject *raised = PyErr_GetRaisedException();
    int status = -1;
    PyObject *callback = NULL;
    if (pthread_equal(stream->loop->owner, pthread_self()))
        status = leave(self->watch);
    else if ((callback = PyCFunction_New(&definition, (PyObject *)self->watch)) != NULL)
        status = pnl_discard(
            PyObject_CallMethod((PyObject *)stream->loop, "call_soon_threadsafe", "(O)", callback));
    Py_XDECREF(callback);
    if (status < 0)
        PyErr_WriteUnraisable((PyObject *)self);
    PyErr_SetRaisedException(raised);
}

static void iterator_dealloc(PyObject *self)
{
    if (PyObject_CallFinalizerFromDealloc(self) == 0)
        pnl_object_dealloc(self);
}

PyObject *pnl_readable_iterate(pnl_stream *stream, bool abandons)
{
    pnl_state *state = stream->emitter.state;
    watch *new_watch = (watch *)PyType_GenericAlloc(state->types.IterationWatch, 0);
    if (new_watch == NULL)
        return NULL;
    new_watch->stream = (pnl_stream *)Py_NewRef(stream);
    new_watch->loop = (pnl_loop *)Py_NewRef(stream->loop);
    new_watch->abandons = abandons;
    iterator *self = start_watching(new_watch) < 0
                         ? NULL
                         : (iterator *)PyType_GenericAlloc(state->types.ChunkIterator, 0);
    if (self != NULL)
        self->watch = (watch *)Py_NewRef(new_watch);
    Py_DECREF(new_watch);
    return (PyObject *)self;
}

static int watch_traverse(watch *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->loop);
    Py_VISIT(self->stream);
    Py_VISIT(self->on_change);
    Py_VISIT(self->on_error);
    Py_VISIT(self->error);
    Py_VISIT(self->change);
    return 0;
}

static int watch_clear(watch *self)
{
    Py_CLEAR(self->stream);
    Py_CLEAR(self->on_change);
    Py_CLEAR(self->on_error);
    Py_CLEAR(self->error);
    Py_CLEAR(self->change);
    Py_CLEAR(self->loop);
    return 0;
}

static int iterator_traverse(iterator *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->watch);
    return 0;
}

static int iterator_clear(iterator *self)
{
    Py_CLEAR(self->watch);
    return 0;
}

static int step_traverse(step *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->owner);
    Py_VISIT(self->base.waiting);
    return 0;
}

static int step_clear(step *self)
{
    Py_CLEAR(self->base.waiting);
    Py_CLEAR(self->owner);
    return 0;
}

static PyType_Spec watch_spec = {
    .name = "pynodeloop._native.IterationWatch",
    .basicsize = sizeof(watch),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, pnl_object_dealloc},
                             {Py_tp_traverse, watch_traverse},
                             {Py_tp_clear, watch_clear},
                             PNL_COVERED_BY(watch, loop)},
};

static PyMethodDef iterator_methods[] = {
    {"aclose", PNL_METHOD(iterator_aclose), METH_NOARGS, "aclose($self, /)\n--\n\nLeave early."},
    {0},
};

static PyType_Spec iterator_spec = {
    .name = "pynodeloop._native.ChunkIterator",
    .basicsize = sizeof(iterator),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, iterator_dealloc},
                             {Py_tp_finalize, iterator_finalize},
                             {Py_tp_traverse, iterator_traverse},
                             {Py_tp_clear, iterator_clear},
                             {Py_tp_methods, iterator_methods},
                             {Py_am_aiter, PyObject_SelfIter},
                             {Py_am_anext, iterator_anext},
                             PNL_COVERED_BY(iterator, watch)},
};

static PyType_Spec step_spec = {
    .name = "pynodeloop._native.IterationStep",
    .basicsize = sizeof(step),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, pnl_object_dealloc},
                             {Py_tp_traverse, step_traverse},
                             {Py_tp_clear, step_clear},
                             {Py_tp_methods, pnl_step_methods},
                             {Py_am_await, PyObject_SelfIter},
                             {Py_am_send, step_send},
                             {Py_tp_iter, PyObject_SelfIter},
                             {Py_tp_iternext, step_next},
                             PNL_COVERED_BY(step, owner)},
};

int pnl_iteration_setup(PyObject *module, pnl_state *state)
{
    if (pnl_type_add(module, &watch_spec, NULL, &state->types.IterationWatch) < 0 ||
        pnl_type_add(module, &step_spec, NULL, &state->types.IterationStep) < 0)
        return -1;
    return pnl_type_add(module, &iterator_spec, NULL, &state->types.ChunkIterator);
}
