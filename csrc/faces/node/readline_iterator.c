/* `async for` over lines. For a line that is ready, the iterator is its own awaitable and that
   awaitable's iterator, so the step makes no object but the line. */
#include "base/errors.h"
#include "core/emitter.h"
#include "faces/node/readline.h"

typedef struct {
    PyObject_HEAD
    pnl_line_reader *reader;
    PyObject *wait;
    PyObject *line; /* from the start of an await to its one step, or else to the next await's */
} line_iterator;

PyObject *pnl_line_iterator_new(pnl_line_reader *reader, PyObject *wait)
{
    PyTypeObject *type = ((pnl_emitter *)reader)->state->types.LineIterator;
    line_iterator *self = (line_iterator *)PyType_GenericAlloc(type, 0);
    if (self != NULL) {
        self->reader = (pnl_line_reader *)Py_NewRef((PyObject *)reader);
        self->wait = Py_NewRef(wait);
    }
    return (PyObject *)self;
}

static PyObject *iterator_anext(line_iterator *self)
{
    bool is_ready = self->line != NULL || pnl_line_is_ready(self->reader);
    return is_ready ? Py_NewRef(self) : PyObject_CallNoArgs(self->wait);
}

/* The line is taken only now, so an awaitable that is dropped or cancelled loses none. */
static PyObject *iterator_await(line_iterator *self)
{
    if (self->line != NULL) /* anext() with a default starts an await even to cancel it */
        return Py_NewRef(self);
    PyObject *line = pnl_line_next(self->reader);
    if (line != Py_None) {
        Py_XSETREF(self->line, line);
        return line ? Py_NewRef(self) : NULL;
    }
    Py_DECREF(line);
    PyObject *waiting = PyObject_CallNoArgs(self->wait);
    PyObject *steps = waiting ? PyObject_CallMethod(waiting, "__await__", NULL) : NULL;
    Py_XDECREF(waiting);
    return steps;
}

static PySendResult iterator_send(line_iterator *self, PyObject *Py_UNUSED(value),
                                  PyObject **result)
{
    *result = self->line;
    self->line = NULL;
    if (*result != NULL)
        return PYGEN_RETURN;
    PyErr_SetString(PyExc_TypeError, "lines are read with `async for`");
    return PYGEN_ERROR;
}

static PyObject *iterator_resume(line_iterator *self, PyObject *value)
{
    PyObject *line;
    PySendResult status = iterator_send(self, value, &line);
    return pnl_yield_or_stop(status, line);
}

static PyObject *iterator_next(line_iterator *self)
{
    return iterator_resume(self, Py_None);
}

static int iterator_traverse(line_iterator *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->reader);
    Py_VISIT(self->wait);
    return 0;
}

static int iterator_clear(line_iterator *self)
{
    Py_CLEAR(self->line);
    Py_CLEAR(self->wait);
    Py_CLEAR(self->reader);
    return 0;
}

/* anext() with a default passes these on. With close() too, asyncio would take the iterator for a
   coroutine, and step it without an await. */
static PyMethodDef methods[] = {
    {"send", PNL_METHOD(iterator_resume), METH_O, NULL},
    {"throw", pnl_throw, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_methods, methods},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, iterator_traverse},
    {Py_tp_clear, iterator_clear},
    {Py_am_aiter, PyObject_SelfIter},
    {Py_am_anext, iterator_anext},
    {Py_am_await, iterator_await},
    {Py_am_send, iterator_send},
    {Py_tp_iter, PyObject_SelfIter},
    {Py_tp_iternext, iterator_next},
    PNL_COVERED_BY(line_iterator, reader),
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.LineIterator",
    .basicsize = sizeof(line_iterator),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_line_iterator_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.LineIterator);
}
