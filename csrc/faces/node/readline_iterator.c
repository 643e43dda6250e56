/* `async for` over lines. A step is one __anext__(). The iterator uses its first one again whenever
   nobody else holds that, so a line that is ready costs no object but itself. */
#include "base/errors.h"
#include "base/step.h"
#include "core/emitter.h"
#include "faces/node/readline.h"

typedef struct step {
    pnl_step base; /* it waits for what wait() gave */
    pnl_line_reader *reader;
    PyObject *wait;
    struct step *first; /* NULL in the first itself */
    PyObject *line;     /* in the first: taken as an await began, for whichever step runs next */
} step;

typedef struct {
    PyObject_HEAD
    step *first;
} iterator;

static step *step_new(pnl_line_reader *reader, PyObject *wait, step *first)
{
    step *self = (step *)PyType_GenericAlloc(((pnl_emitter *)reader)->state->types.LineStep, 0);
    if (self != NULL) {
        self->reader = (pnl_line_reader *)Py_NewRef((PyObject *)reader);
        self->wait = Py_NewRef(wait);
        self->first = (step *)Py_XNewRef(first);
    }
    return self;
}

PyObject *pnl_line_iterator_new(pnl_line_reader *reader, PyObject *wait)
{
    PyTypeObject *type = ((pnl_emitter *)reader)->state->types.LineIterator;
    step *first = step_new(reader, wait, NULL);
    iterator *self = first ? (iterator *)PyType_GenericAlloc(type, 0) : NULL;
    if (self != NULL)
        self->first = first;
    else
        Py_XDECREF(first);
    return (PyObject *)self;
}

static PyObject *iterator_anext(iterator *self)
{
    step *first = self->first;
    if (pnl_is_unique(first) && first->base.waiting == NULL)
        return Py_NewRef(first);
    return (PyObject *)step_new(first->reader, first->wait, first);
}

static PyObject **line_of(step *self)
{
    return &(self->first ? self->first : self)->line;
}

/* A bare loop is 5% quicker with the line taken here. Listeners must wait for step_send, since
   `async for` would turn what they raise here into a TypeError. */
static PyObject *step_await(step *self)
{
    PyObject **line = line_of(self);
    if (*line == NULL && (*line = pnl_line_next_unheard(self->reader)) == NULL)
        return NULL;
    if (*line == Py_None)
        Py_CLEAR(*line);
    return Py_NewRef(self);
}

static __attribute__((noinline)) PySendResult take_or_wait(step *self, PyObject **result)
{
    if (self->base.waiting == NULL) {
        if ((*result = pnl_line_next(self->reader)) == NULL)
            pnl_wrap_stray_stop();
        if (*result != Py_None)
            return *result ? PYGEN_RETURN : PYGEN_ERROR;
        Py_CLEAR(*result);
    }
    PyObject *waiting =
        self->base.waiting ? Py_NewRef(self->base.waiting) : PyObject_CallNoArgs(self->wait);
    PySendResult status = waiting ? PyIter_Send(waiting, Py_None, result) : PYGEN_ERROR;
    Py_XSETREF(self->base.waiting, status == PYGEN_NEXT ? Py_NewRef(waiting) : NULL);
    Py_XDECREF(waiting);
    return status;
}

static PySendResult step_send(step *self, PyObject *Py_UNUSED(value), PyObject **result)
{
    PyObject **line = line_of(self);
    if ((*result = *line) == NULL)
        return take_or_wait(self, result);
    *line = NULL;
    Py_CLEAR(self->base.waiting);
    return PYGEN_RETURN;
}

static PyObject *step_next(step *self)
{
    PyObject *line;
    PySendResult status = step_send(self, Py_None, &line);
    return pnl_yield_or_stop(status, line);
}

static int iterator_traverse(iterator *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->first);
    return 0;
}

static int iterator_clear(iterator *self)
{
    Py_CLEAR(self->first);
    return 0;
}

static int step_traverse(step *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->reader);
    Py_VISIT(self->wait);
    Py_VISIT(self->base.waiting);
    Py_VISIT(self->first);
    return 0;
}

static int step_clear(step *self)
{
    Py_CLEAR(self->base.waiting);
    Py_CLEAR(self->line);
    Py_CLEAR(self->first);
    Py_CLEAR(self->wait);
    Py_CLEAR(self->reader);
    return 0;
}

static PyType_Spec iterator_spec = {
    .name = "pynodeloop._native.LineIterator",
    .basicsize = sizeof(iterator),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, pnl_object_dealloc},
                             {Py_tp_traverse, iterator_traverse},
                             {Py_tp_clear, iterator_clear},
                             {Py_am_aiter, PyObject_SelfIter},
                             {Py_am_anext, iterator_anext},
                             PNL_COVERED_BY(iterator, first)},
};

static PyType_Spec step_spec = {
    .name = "pynodeloop._native.LineStep",
    .basicsize = sizeof(step),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, pnl_object_dealloc},
                             {Py_tp_traverse, step_traverse},
                             {Py_tp_clear, step_clear},
                             {Py_tp_methods, pnl_step_methods},
                             {Py_am_await, step_await},
                             {Py_am_send, step_send},
                             {Py_tp_iter, PyObject_SelfIter},
                             {Py_tp_iternext, step_next},
                             PNL_COVERED_BY(step, reader)},
};

int pnl_line_iterator_setup(PyObject *module, pnl_state *state)
{
    if (pnl_type_add(module, &step_spec, NULL, &state->types.LineStep) < 0)
        return -1;
    return pnl_type_add(module, &iterator_spec, NULL, &state->types.LineIterator);
}
